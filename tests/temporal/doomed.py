"""A worker for a test to kill."""

import asyncio
import sys
from datetime import timedelta

import temporalio.client
from temporalio.worker import Worker

import pug_async
from pug_async.temporal import PugPlugin, _backfill, _tracking
from tests.temporal import flows
from tests.temporal.rig import API_KEY, HEARTBEATS, KEY


class NeverAnswers(pug_async.Client):
    """Sends the event, and then keeps the activity from completing."""

    async def persist(self):
        await asyncio.Event().wait()

    async def flush(self, timeout=None):
        await asyncio.Event().wait()


async def main(address, endpoint, queue, mode):
    kind = NeverAnswers if mode == "hang" else pug_async.Client
    pug = kind(API_KEY, endpoint=endpoint, max_wait=0, spool=False)
    client = await temporalio.client.Client.connect(address, plugins=[PugPlugin(pug, keys=[KEY])])
    await Worker(
        client,
        task_queue=queue,
        workflows=flows.WORKFLOWS,
        max_cached_workflows=0,
        max_heartbeat_throttle_interval=HEARTBEATS,
    ).run()


if __name__ == "__main__":
    # What this worker schedules is soon given to the next.
    _tracking._ATTEMPT = _backfill._HEARTBEAT = timedelta(seconds=3)
    asyncio.run(main(*sys.argv[1:]))
