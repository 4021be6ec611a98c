"""A server that speaks each vendor's ingestion API just well enough to count what arrives.

Run as ``python -m benchmarks._sink DELAY``. It prints its port, and ends when its input closes.
"""

import asyncio
import json
import sys
import time
from urllib.parse import parse_qs

from aiohttp import web

from pug_proto.sdk.events.v1.events_pb2 import BatchCreateRequest, BatchCreateResponse
from pug_proto.sdk.profiles.v1.profiles_pb2 import BatchIdentifyRequest, BatchIdentifyResponse


def pug_events(body):
    count = len(BatchCreateRequest.FromString(body).events)
    return count, BatchCreateResponse(accepted=count).SerializeToString()


def pug_identifies(body):
    count = len(BatchIdentifyRequest.FromString(body).identifies)
    return count, BatchIdentifyResponse(accepted=count).SerializeToString()


def mixpanel(body):
    return len(json.loads(parse_qs(body.decode())["data"][0])), {"status": 1}


ROUTES = {
    "/sdk.events.v1.EventsService/BatchCreate": pug_events,
    "/sdk.profiles.v1.ProfilesSDKService/BatchIdentify": pug_identifies,
    "/i/v1/analytics/events": lambda body: (len(json.loads(body)["batch"]), {"results": {}}),
    "/v1/batch": lambda body: (len(json.loads(body)["batch"]), {"success": True}),
    "/2/httpapi": lambda body: (len(json.loads(body)["events"]), {"code": 200}),
    "/track": mixpanel,
    "/engage": mixpanel,
}


async def main(delay):
    totals = {"items": 0, "bytes": 0, "requests": 0, "last_ack": 0.0}

    async def ingest(request):
        count, reply = ROUTES[request.path](await request.read())
        if delay:
            await asyncio.sleep(delay)
        totals["items"] += count
        totals["bytes"] += request.content_length
        totals["requests"] += 1
        totals["last_ack"] = time.time()
        if isinstance(reply, bytes):
            return web.Response(body=reply, content_type="application/proto")
        return web.json_response(reply)

    async def report(request):
        reply = web.json_response(totals)
        if request.method == "DELETE":
            totals.update(dict.fromkeys(totals, 0))
        return reply

    app = web.Application(client_max_size=2**26)
    app.add_routes([web.route("*", "/totals", report), *(web.post(p, ingest) for p in ROUTES)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main(float(sys.argv[1])))
