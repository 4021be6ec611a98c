"""Compiling and validating protobuf messages with tools that we did not write."""

import protovalidate
from google.protobuf import descriptor_pb2, descriptor_pool
from grpc_tools import protoc

from tools.generate_protos import dependencies


def real_rule_ids(message):
    return sorted(found.proto.rule_id for found in protovalidate.collect_violations(message))


def compile_proto(folder, name, text):
    """Return the ``FileDescriptorSet`` of one source file and all that it imports."""
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    (folder / "in.binpb").write_bytes(dependencies().SerializeToString())
    arguments = [f"-I{folder}", f"--descriptor_set_in={folder}/in.binpb", f"-o{folder}/out.binpb"]
    assert protoc.main(["protoc", *arguments, "--include_imports", name]) == 0
    return descriptor_pb2.FileDescriptorSet.FromString((folder / "out.binpb").read_bytes())


def pool_of(files):
    pool = descriptor_pool.DescriptorPool()
    for file in files.file:
        pool.AddSerializedFile(file.SerializeToString())
    return pool
