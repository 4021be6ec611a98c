import copy
import pickle
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from google.protobuf import json_format

from pug_async.schema import rpcs
from pug_proto.sdk.events.v1.events_pb2 import Event
from pug_proto.shared.insights.v1.insights_pb2 import Granularity, TopKQuery
from pug_proto.shared.profiles.v1.profiles_pb2 import GetResponse
from tests.support.protos import compile_proto

RIVAL = """
syntax = "proto3";
package common.v1;
import "buf/validate/validate.proto";
import "google/protobuf/descriptor.proto";
message PropertyValue { bytes other = 1 [(buf.validate.field).required = true]; }
extend google.protobuf.MessageOptions { PropertyValue theirs = 50000; }
"""
APPLICATION = """
import pathlib, sys
from google.protobuf import descriptor_pb2, descriptor_pool
data = pathlib.Path(sys.argv[1]).read_bytes()
for file in descriptor_pb2.FileDescriptorSet.FromString(data).file:
    if file.name.startswith("google/"):
        __import__(file.name.removesuffix(".proto").replace("/", ".") + "_pb2")
    else:
        descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
"""
LIBRARY = "import pug_async, pug_async.events"
USE = """
from pug_async.schema import catalog, validate
from pug_proto.common.v1.property_value_pb2 import PropertyValue
theirs = descriptor_pool.Default().FindMessageTypeByName("common.v1.PropertyValue")
print(list(theirs.fields_by_name), catalog()["purchase"].class_name, *validate(PropertyValue()))
"""


@pytest.mark.parametrize(
    "order", [(APPLICATION, LIBRARY), (LIBRARY, APPLICATION)], ids=["after", "before"]
)
def test_imports_beside_an_application_with_the_same_names(tmp_path, order):
    compile_proto(tmp_path, "common/v1/property_value.proto", RIVAL)
    script = "\n".join([*order, USE])
    command = [sys.executable, "-W", "error", "-c", script, tmp_path / "out.binpb"]
    assert subprocess.check_output(command, text=True).strip() == (
        "['other'] Purchase value: exactly one field is required [required]"
    )


def test_messages_behave_as_usual():
    moment = datetime(2026, 5, 4, 3, 2, 1, tzinfo=UTC)
    reply = GetResponse(profile={"create_time": moment, "properties": {"tags": ["a", None]}})
    assert reply.profile.create_time.ToDatetime(UTC) == moment
    plain = {"profile": {"createTime": "2026-05-04T03:02:01Z", "properties": {"tags": ["a", None]}}}
    assert json_format.MessageToDict(reply) == plain
    assert json_format.ParseDict(plain, GetResponse()) == reply
    for part in (reply, reply.profile.create_time, reply.profile.properties, Event().client):
        assert pickle.loads(pickle.dumps(part)) == part == copy.deepcopy(part)
    assert Granularity.Name(3) == "GRANULARITY_DAY"
    assert TopKQuery.DIMENSION_USER == 3


def test_a_pickle_opens_in_a_process_that_imported_nothing():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).kind)"
    data = pickle.dumps(Event(kind="signup"))
    assert subprocess.check_output([sys.executable, "-c", script], input=data).strip() == b"signup"


def test_the_rpc_table():
    assert len(rpcs()) == 20
    assert [name for name, rpc in rpcs().items() if rpc.streams] == [
        "/shared.profiles.v1.ProfilesService/List"
    ]
    assert sum(rpc.takes_public_key for rpc in rpcs().values()) == 3
