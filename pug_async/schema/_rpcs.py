"""The table of Pug's RPCs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from pug_proto import FILES, POOL, message_class


@dataclass(frozen=True, slots=True)
class Rpc:
    """One procedure, with the classes of its request and its response."""

    procedure: str
    request: Any
    response: Any
    streams: bool

    @property
    def takes_public_key(self) -> bool:
        """Ingestion takes either key. Everything else needs the private one."""
        return self.procedure.startswith("/sdk.")


@cache
def rpcs() -> Mapping[str, Rpc]:
    """Return every RPC by its path, such as ``/sdk.events.v1.EventsService/BatchCreate``."""
    table = (
        Rpc(
            f"/{service.full_name}/{method.name}",
            message_class(method.input_type.full_name),
            message_class(method.output_type.full_name),
            method.server_streaming,
        )
        for name in FILES
        for service in POOL.FindFileByName(name).services_by_name.values()
        for method in service.methods
    )
    return {rpc.procedure: rpc for rpc in table}
