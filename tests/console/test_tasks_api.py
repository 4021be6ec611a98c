import pytest

from pug_async.console import Console
from pug_async.tasks import Worker
from tests.console.support import Api, dead_letters, shop, work_until
from tests.support import eventually

with_status = pytest.mark.parametrize("app", ["sqlite", "redis", "rabbitmq"], indirect=True)
everywhere = pytest.mark.parametrize(
    "app", ["sqlite", "redis", "rabbitmq", "rabbitmq alone"], indirect=True
)


@with_status
async def test_a_task_is_followed_from_submit_to_result(app, api):
    body = {"name": "add", "payload": [1, 2], "idempotency_key": "once"}
    task_id = (await api.post("tasks", body, 201))["id"]
    assert (await api.post("tasks", body, 201))["id"] == task_id
    assert [task["id"] for task in await api.walk("tasks", state="queued")] == [task_id]

    async def waiting():
        return [q for q in (await api.get("stats"))["queues"] if q["waiting"] == 1]

    [queue] = await eventually(waiting)
    assert queue["name"] == "default"
    assert queue["oldest_age"] >= 0
    await work_until(app, "succeeded", 1)
    task = await api.get(f"tasks/{task_id}")
    assert (task["state"], task["payload"], task["result"]) == ("succeeded", [1, 2], {"sum": 3})
    assert [attempt["number"] for attempt in task["history"]] == [1]


@everywhere
async def test_dead_letters_are_listed_replayed_and_purged(app, api):
    ids = await dead_letters(app, *range(5))
    [elsewhere] = await dead_letters(app, "x", queue="mail")

    async def dead(**params):
        return sorted(t["id"] for t in await api.walk("tasks", state="dead", limit=2, **params))

    assert await dead() == sorted([*ids, elsewhere])
    assert await dead(queue="mail") == [elsewhere]
    error = (await api.get(f"tasks/{ids[0]}"))["error"]
    assert error["message"] == "declined: 0"
    assert "in charge" in error["traceback"]

    replayed = await api.post("dead-letters/replay", {"ids": [ids[0], "unknown"]})
    assert replayed == {"count": 1, "ids": ids[:1]}
    assert (await api.post("dead-letters/purge", {"ids": ids[:3]}))["count"] == 2
    assert await api.post("dead-letters/purge", {"all": True, "queue": "default"}) == {"count": 2}
    assert await dead() == [elsewhere]
    assert await api.post("dead-letters/replay", {"all": True}) == {"count": 1}
    assert await dead() == []


@everywhere
async def test_workers_throughput_metrics_and_health(http, app, api):
    async def seen():
        await app.submit("add", [1])
        queues = (await api.get("throughput", span=60))["queues"]
        return "default" in queues and any(queues["default"]["succeeded"])

    async def both():
        return len(await api.walk("workers", limit=1)) == 2

    async with Worker(app), Worker(app):
        await eventually(both)
        await eventually(seen)
        async with http.get(f"{api.url}/metrics") as reply:
            assert 'queue="default"' in await reply.text()
        async with http.get(f"{api.url}/healthz") as reply:
            assert (reply.status, await reply.json()) == (200, {"ok": True})
        async with http.ws_connect(f"{api.url}/api/live") as socket:
            assert "default" in [q["name"] for q in (await socket.receive_json())["queues"]]


async def test_an_unclear_selection_changes_nothing(app, api):
    [letter] = await dead_letters(app, 1)
    for body in [
        {},
        [],
        {"ids": []},
        {"ids": letter},
        {"ids": [1]},
        {"ids": [letter] * 1001},
        {"ids": [letter], "all": True},
        {"ids": [letter], "queue": "mail"},
        {"all": 1},
        {"all": "false"},
        {"all": True, "queue": ""},
        {"all": True, "queue": None},
        {"all": True, "queu": "mail"},
        {"queue": "default"},
    ]:
        await api.post("dead-letters/purge", body, 400)
    assert (await api.get("stats"))["counts"]["dead"] == 1


async def test_a_wrong_route_or_method_is_explained_in_json(api):
    assert "no such route" in (await api.get("task", 404))["error"]
    assert "POST" in (await api.get("dead-letters/purge", 405))["error"]


async def test_bad_input_gets_a_clear_error(api):
    for body, says in [
        ({"name": "unknown"}, "add, charge"),
        ({"name": ["add"]}, "add, charge"),
        ({"name": "add", "queue": 7}, "queue"),
        ({"name": "add", "delay": "soon"}, "delay"),
        ({"name": "add", "idempotency_key": {}}, "idempotency_key"),
        ({"name": "add", "payload": "x" * 1_500_000}, "bytes"),
    ]:
        assert says in (await api.post("tasks", body, 400))["error"]
    assert "succeeded" in (await api.get("tasks", 400, state="done"))["error"]
    assert "cursor" in (await api.get("tasks", 400, cursor="junk"))["error"]
    assert "expired" in (await api.get("tasks/unknown", 404))["error"]
    assert not any((await api.get("stats"))["counts"].values())


async def test_a_broker_that_is_down_is_reported_without_its_password(http, nowhere):
    async with shop(f"redis://:hunter2@{nowhere}") as app, Console(app) as console:
        api = Api(http, console.url)
        told = [await api.get("about"), await api.get("stats", 503)]
        async with http.get(f"{console.url}/healthz") as reply:
            assert (reply.status, await reply.json()) == (503, {"ok": False})
        await api.post("dead-letters/purge", {"all": True}, 503)
        told += await api.walk("audit")
    assert told[-1]["outcome"] == "failed"
    assert "hunter2" not in str(told)
