"""A class for each of Pug's well-known events, such as ``Purchase`` for ``purchase``."""

from pug_async.encoding import event_class
from pug_async.schema import catalog

_classes = {entry.class_name: event_class(kind) for kind, entry in catalog().items()}
globals().update(_classes)
__all__ = sorted(_classes)  # noqa: PLE0605 - events.pyi spells it out
