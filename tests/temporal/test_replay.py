import re

import pytest
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

import pug_async
from pug_async.temporal import ErasureWorkflow, PugPlugin
from pug_async.temporal._codec import Keyring
from tests.temporal import flows
from tests.temporal.record import HISTORIES, SCENARIOS
from tests.temporal.rig import API_KEY, KEY

each_history = pytest.mark.parametrize("name", [scenario.__name__ for scenario in SCENARIOS])


def load(name):
    return WorkflowHistory.from_json(name, (HISTORIES / f"{name}.json").read_text())


async def replay(name, pug):
    plugin = PugPlugin(pug, keys=[KEY], record_outcomes=True)
    await Replayer(workflows=flows.WORKFLOWS, plugins=[plugin]).replay_workflow(load(name))


@each_history
async def test_a_recorded_history_replays_and_sends_nothing(name):
    pug = pug_async.Client(API_KEY)
    await replay(name, pug)
    assert pug.stats.queued == 0


async def test_a_change_that_would_break_running_workflows_is_caught(monkeypatch):
    async def no_pause(self, span):
        pass

    monkeypatch.setattr(ErasureWorkflow, "_pause", no_pause)
    with pytest.raises(workflow.NondeterminismError):
        await replay("erasure_that_settles", pug_async.Client(API_KEY))


def texts(value):
    if isinstance(value, Payload):
        yield Keyring([KEY]).unseal(value).data.decode()
    elif isinstance(value, str):
        yield value
    elif hasattr(value, "ListFields"):
        yield from texts([each for _, each in value.ListFields()])
    elif hasattr(value, "values"):
        yield from texts(list(value.values()))
    elif hasattr(value, "__len__") and not isinstance(value, bytes):
        for each in value:
            yield from texts(each)


@each_history
def test_a_recorded_history_names_no_machine_even_when_decrypted(name):
    found = list(texts(load(name).events))
    assert any("user_4" in text or ".csv" in text for text in found)
    assert not [text for text in found if re.search(r'(^|[" ])/\w+/|\d+@\w', text)]
