"""Building the requests that the dev server's reads take."""

from typing import Any

from pug_async.devserver import DevServer
from pug_proto import message_class


async def ask(server: DevServer, name: str, **fields: object) -> Any:
    """Return the server's reply to the request message of this full name. Raises ``RpcError``."""
    return await server.call(message_class(name)(**fields))
