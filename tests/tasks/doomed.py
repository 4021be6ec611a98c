"""An app for workers in other processes. Its tasks leave their marks in the working directory."""

import asyncio
import os
import signal
from pathlib import Path

from pug_async.brokers import Consumer
from pug_async.tasks import App

app = App()


def mark(name):
    with Path(name).open("a") as file:
        print(os.getpid(), file=file)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@app.task
async def echo(payload, ctx):
    return payload


@app.task
async def wait_for_file(name, ctx):
    mark("started")
    while not Path(name).exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return ctx.attempt


@app.task(max_attempts=2)
async def poison(payload, ctx):
    mark("poisoned")
    await asyncio.sleep(0.1)
    die()


@app.task(max_attempts=1)
async def bystander(payload, ctx):
    await asyncio.sleep(0.3)
    return payload


@app.task
def fail(payload, ctx):
    raise KeyError(payload)


def die_on_reclaiming(take):
    async def wrapper(self, limit):
        deliveries = await take(self, limit)
        if any(delivery.redelivered for delivery in deliveries):
            die()
        return deliveries

    return wrapper


if os.environ.get("DIE_ON_RECLAIMING"):
    for back_end in Consumer.__subclasses__():
        back_end.take = die_on_reclaiming(back_end.take)
