"""Reading custom options.

``descriptor.GetOptions()`` parses them against the default pool, where the application may have
given the same numbers another meaning. Here they are parsed against ours.
"""

from functools import cache
from typing import Any

from pug_proto import POOL, message_class


@cache
def _file_source(file: Any) -> dict[str, Any]:
    parsed = message_class("google.protobuf.FileDescriptorProto").FromString(file.serialized_pb)
    return {message.name: message for message in parsed.message_type}


def source(descriptor: Any) -> Any:
    """Return the ``DescriptorProto`` of a message type."""
    if descriptor.containing_type is None:
        return _file_source(descriptor.file)[descriptor.name]
    siblings = source(descriptor.containing_type).nested_type
    return next(message for message in siblings if message.name == descriptor.name)


def option(element: Any, name: str) -> Any:
    """Return an option's value, or its default, from the source of a message, field or oneof."""
    return element.options.Extensions[POOL.FindExtensionByName(name)]
