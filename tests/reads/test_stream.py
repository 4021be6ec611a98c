"""``profiles.list`` against a server that misbehaves to order."""

import asyncio
import struct
import sys

import pytest
from aiohttp import web

import pug_async
from pug_async import RpcError
from pug_async.connect import STREAM_TYPE, encode_end, encode_envelope
from pug_proto.shared.profiles.v1.profiles_pb2 import ListRequest, ListResponse
from tests.support import eventually

KEY = "prv_0123456789abcdef0123"
END, CUT, HANG = encode_end(), "cut", "hang"


def page(ids, token=""):
    reply = ListResponse(profiles=[{"id": each} for each in ids], next_page_token=token)
    return encode_envelope(reply.SerializeToString(), gzip=True)


class Scripted:
    """Plays one script for each call, and the last one from then on."""

    def __init__(self):
        self.scripts, self.requests, self.headers, self.open, self.url = [], [], [], 0, ""

    async def handle(self, request):
        script = self.scripts[min(len(self.requests), len(self.scripts) - 1)]
        self.requests.append(ListRequest.FromString((await request.read())[5:]))
        self.headers.append(request.headers)
        if isinstance(script, int):
            return web.Response(status=script, text="<h1>proxy</h1>")
        headers = {"Content-Type": STREAM_TYPE, "Connect-Content-Encoding": "gzip"}
        reply = web.StreamResponse(headers=headers)
        self.open += 1
        try:
            await reply.prepare(request)
            for step in script:
                if step is CUT:
                    request.transport.close()
                elif step is HANG:
                    await asyncio.Event().wait()
                elif isinstance(step, asyncio.Event):
                    await step.wait()
                else:
                    await reply.write(step)
        finally:
            self.open -= 1
        return reply


@pytest.fixture
async def server():
    scripted, app = Scripted(), web.Application()
    app.router.add_post("/shared.profiles.v1.ProfilesService/List", scripted.handle)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    scripted.url, scripted.api_key = f"http://127.0.0.1:{runner.addresses[0][1]}", KEY
    yield scripted
    await runner.cleanup()


async def ids(profiles):
    return "".join([profile.id async for profile in profiles])


async def test_one_call_carries_every_page(server, pug):
    data = page("ab", "1") + page("", "2") + page("c") + END
    server.scripts = [[bytes([byte]) for byte in data]]
    assert await ids(pug.profiles.list()) == "abc"
    assert len(server.requests) == 1
    assert "Connect-Timeout-Ms" not in server.headers[0]


@pytest.mark.parametrize(
    "fault",
    [[CUT], [], [page("cd", "2")[:9], CUT], [encode_end(RpcError("unavailable"))]],
    ids=["dropped", "no last envelope", "half a message", "passing error"],
)
async def test_a_broken_stream_resumes_with_the_same_filters(server, pug, fault):
    seen, got = asyncio.Event(), ""
    server.scripts = [[page("ab", "1"), seen, *fault], 503, [page("cd", "2"), page("e"), END]]
    async for profile in pug.profiles.list(sort="last_seen", include_bots=True):
        got += profile.id
        seen.set()
    assert got == "abcde"
    assert server.requests[-1] == ListRequest(page_token="1", sort=3, include_bots=True)


async def test_a_cut_after_the_last_page_repeats_nobody(server, pug):
    server.scripts = [
        [page("ab", "1"), page("cd")],
        [page("cd")],
        [page("xc", "2"), page("d"), END],
    ]
    assert await ids(pug.profiles.list()) == "abcdx"


async def test_a_stream_that_never_ends_properly_raises(server):
    server.scripts = [[page("ab")]]
    async with pug_async.Client(KEY, endpoint=server.url, timeout=1) as pug:
        with pytest.raises(RpcError, match="cut off"):
            await ids(pug.profiles.list())


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        (encode_end(RpcError("invalid_argument")), "invalid_argument"),
        (struct.pack(">BI", 0, 2**31), "resource_exhausted"),
        (encode_envelope(b"\xff"), "internal"),
    ],
)
async def test_a_lasting_fault_raises_without_a_retry(server, pug, ending, code):
    server.scripts = [[page("a", "1"), ending, HANG]]
    with pytest.raises(RpcError) as caught:
        await ids(pug.profiles.list())
    assert (caught.value.code, len(server.requests)) == (code, 1)
    await eventually(lambda: not server.open)


async def test_silence_is_a_break_but_a_slow_consumer_is_not(server):
    resumed, got = asyncio.Event(), ""
    server.scripts = [[HANG], [page("a", "1"), resumed, page("b"), END]]
    async with pug_async.Client(KEY, endpoint=server.url, timeout=0.5) as pug:
        async for profile in pug.profiles.list():
            got += profile.id
            if not resumed.is_set():
                await asyncio.sleep(1.1)
            resumed.set()
    assert (got, server.requests[-1].page_token) == ("ab", "")


async def test_timeout_covers_the_whole_list(server, pug):
    server.scripts = [[page("a", "1"), HANG]]
    with pytest.raises(RpcError) as caught:
        await ids(pug.profiles.list(timeout=0.5))
    assert caught.value.code == "deadline_exceeded"
    assert int(server.headers[0]["Connect-Timeout-Ms"]) <= 500


async def test_leaving_the_loop_frees_the_connection(server, pug):
    server.scripts = [[page("ab", "1"), HANG]]
    held = pug.profiles.list()
    async for _ in held:
        assert server.open
        break
    await eventually(lambda: not server.open)
    with pytest.raises(RuntimeError, match="make the call again"):
        await ids(held)


async def test_closing_and_cancelling_free_the_connection(server, pug):
    server.scripts = [[page("ab", "1"), HANG]]
    profiles = pug.profiles.list()
    assert (await anext(profiles)).id == "a"
    await profiles.aclose()
    await eventually(lambda: not server.open)
    task = asyncio.create_task(ids(pug.profiles.list()))
    await eventually(lambda: server.open)
    task.cancel()
    await eventually(lambda: not server.open)
    assert task.cancelled()


@pytest.mark.parametrize("ending", [HANG, encode_end(RpcError("invalid_argument"))])
async def test_a_list_that_was_cut_short_never_seems_to_end(server, pug, ending):
    server.scripts = [[ending]]
    profiles = pug.profiles.list()
    with pytest.raises((TimeoutError, RpcError)):
        await asyncio.wait_for(anext(profiles), 0.2)
    for go_on in (anext, ids):
        with pytest.raises(RuntimeError, match="cut short"):
            await go_on(profiles)


async def test_sync_break_frees_the_connection_and_close_cuts_no_list_short(server):
    server.scripts = [[page("a", "1"), HANG], [page("a", "1"), HANG], [page("b"), END]]

    def read(pug):
        for _ in pug.profiles.list():
            break
        profiles = pug.profiles.list()
        first = next(profiles)
        pug.close()
        return [first.id, *(each.id for each in profiles)]

    with pug_async.SyncClient(KEY, endpoint=server.url) as pug:
        assert await asyncio.to_thread(read, pug) == ["a", "b"]
        await eventually(lambda: not server.open)


ABANDONING = """
import asyncio, pug_async
pug = pug_async.Client()
async def main():
    global kept
    kept = pug.profiles.list()
    await anext(kept)
    async for _ in pug.profiles.list():
        break
for _ in range(5):
    asyncio.run(main())
blocking = pug_async.SyncClient().profiles.list()
print(next(blocking).id)
"""


async def test_a_script_that_abandons_its_lists_exits_in_silence(server, monkeypatch):
    server.scripts = [[page("ab", "1"), HANG]]
    monkeypatch.setenv("PUG_API_KEY", KEY)
    monkeypatch.setenv("PUG_ENDPOINT", server.url)
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    child = await asyncio.create_subprocess_exec(sys.executable, "-Wall", "-c", ABANDONING, **pipes)
    out, err = await child.communicate()
    assert (out.strip(), err.decode()) == (b"a", "")
