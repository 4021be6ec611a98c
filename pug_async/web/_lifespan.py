"""Joining an ASGI app's lifespan: we start before its start-up, and stop after its shutdown."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from pug_async.web._service import Service

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

_LAST_WORDS = {"lifespan.startup.failed", "lifespan.shutdown.complete", "lifespan.shutdown.failed"}


async def join_lifespan(
    service: Service, app: App, scope: Message, receive: Receive, send: Send
) -> None:
    """Pass the lifespan's messages on, and answer those that the app leaves unanswered."""
    asked: str | None = None
    listened = over = False

    async def receive_first() -> Message:
        nonlocal asked, listened
        listened = True
        message = await receive()
        asked = message["type"]
        if asked == "lifespan.startup":
            await service.start()
        elif asked == "lifespan.shutdown":
            await service.finish_jobs()  # They may need what the app is about to close.
        return message

    async def send_last(message: Message) -> None:
        nonlocal asked, over
        asked = None
        if over := message["type"] in _LAST_WORDS:
            await service.stop()
        await send(message)

    try:
        try:
            await app(scope, receive_first, send_last)
        except Exception:
            if listened:  # Raising at once is how an app says that it has no lifespan.
                raise
        while not over:
            question = asked or (await receive_first())["type"]
            await send_last({"type": f"{question}.complete"})
    finally:
        if service.started:
            await service.stop()
