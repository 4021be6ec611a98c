"""What the descriptors say: the RPCs, the event catalog and the rules. No I/O."""

from pug_async.schema._catalog import CatalogEvent, CatalogField, catalog
from pug_async.schema._rpcs import Rpc, rpcs
from pug_async.schema._validator import Violation, unsupported_rules, validate

__all__ = [
    "CatalogEvent",
    "CatalogField",
    "Rpc",
    "Violation",
    "catalog",
    "rpcs",
    "unsupported_rules",
    "validate",
]
