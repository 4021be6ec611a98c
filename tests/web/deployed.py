"""The app that the process tests deploy. Only its shutdown sends the last of its events."""

import asyncio
import os
import sys

from aiohttp import web

from pug_async import Client, later
from tests.web.servers import aiohttp_app, fastapi_app, user_header

client = Client(max_wait=600, close_timeout=60)


async def job():
    await asyncio.sleep(0.5)
    await client.track(None, "job")


async def handle(headers):
    await asyncio.sleep(0.02)
    await client.track(None, "answered")
    later(job)
    later(client.track_nowait, None, "thread")
    return str(os.getpid())


app = fastapi_app(client, handle, user=user_header)

if __name__ == "__main__":
    service = aiohttp_app(client, handle, user=user_header)
    web.run_app(service, host="127.0.0.1", port=int(sys.argv[1]), print=None)
