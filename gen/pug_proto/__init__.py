"""Pug's protobuf messages, in a descriptor pool of their own.

The server's file names (``common/v1/...``) and option numbers (50000) are ones that an
application may use too, and protobuf's default pool refuses a second copy of either.

This is the only file in the package that ``nox -s protos`` does not write.
"""

import copyreg
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, duration_pb2, field_mask_pb2, struct_pb2, timestamp_pb2
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

__all__ = ["FILES", "POOL", "export", "message_class"]

POOL: Any = DescriptorPool()


def _load() -> tuple[str, ...]:
    for module in (descriptor_pb2, duration_pb2, field_mask_pb2, struct_pb2, timestamp_pb2):
        POOL.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    # Parsed with our own pool's class, so that the application's options play no part.
    file_set = GetMessageClass(POOL.FindMessageTypeByName("google.protobuf.FileDescriptorSet"))
    files: Any = file_set.FromString(Path(__file__).with_name("descriptors.binpb").read_bytes())
    for file in files.file:
        POOL.AddSerializedFile(file.SerializeToString())
    return tuple(file.name for file in files.file)


FILES = _load()
"""The name of every file in the pool, protobuf's own aside."""

_classes: dict[str, Any] = {}


def message_class(full_name: str) -> Any:
    """Return the class of a message in the pool, such as ``"sdk.events.v1.Event"``."""
    if full_name not in _classes:
        cls = _classes[full_name] = GetMessageClass(POOL.FindMessageTypeByName(full_name))
        copyreg.pickle(cls, _reduce)
        for nested in cls.DESCRIPTOR.nested_types:
            setattr(cls, nested.name, message_class(nested.full_name))
        # A field can hand out a message whose module nobody imported, and it must pickle too.
        for field in cls.DESCRIPTOR.fields:
            if field.message_type:
                message_class(field.message_type.full_name)
    return _classes[full_name]


def export(file_name: str, namespace: dict[str, Any]) -> None:
    """Define a file's messages and enums in a module, under the names that protoc gives them."""
    file = namespace["DESCRIPTOR"] = POOL.FindFileByName(file_name)
    for name, message in file.message_types_by_name.items():
        namespace[name] = message_class(message.full_name)
        namespace[name].__module__ = namespace["__name__"]
    for name, enum in file.enum_types_by_name.items():
        namespace[name] = EnumTypeWrapper(enum)
        namespace.update({value.name: value.number for value in enum.values})


def _reduce(message: Message) -> tuple[Any, ...]:
    return _restore, (message.DESCRIPTOR.full_name, message.SerializeToString())


def _restore(full_name: str, data: bytes) -> Any:
    return message_class(full_name).FromString(data)
