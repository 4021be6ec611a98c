from datetime import timedelta

import pytest
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given, settings
from hypothesis import strategies as st

from pug_async.schema import catalog, unsupported_rules, validate
from pug_proto import message_class
from pug_proto.sdk.events.v1.events_pb2 import BatchCreateRequest, Client, Event, IncomingEvent
from pug_proto.sdk.profiles.v1.profiles_pb2 import BatchIdentifyRequest, IdentifyRequest
from pug_proto.shared.insights.v1.insights_pb2 import QueryRequest
from tests.support.protos import compile_proto, pool_of, real_rule_ids

UUID = "0194d2a0-7c00-7abc-8def-0123456789AB"
TEXTS = [
    *[
        "",
        "a",
        "ab",
        "abc",
        "a b",
        "a\n",
        "a\0",
        "é",
        "🐶🐶",
        "USD",
        "USD\n",
        "$url",
        "$",
        "anon-1",
    ],
    *["crawler_request", "crawler-1", "cookieless-1", "https://x", "https:///", "x" * 37],
    *["é" * 1024, "é" * 1025, UUID, UUID + "\n", UUID.replace("-", "")],
    *["1.2.3.4", "1.2.3.04", "::1", "fe80::1%eth0", "::1%", "1.2.3.4%a", "::ffff:1.2.3.4"],
]
EVERY_RULE = """
edition = "2023";
import "buf/validate/validate.proto";
import "google/protobuf/duration.proto";
enum Colour { NONE = 0; RED = 1; }
message Rules {
  int32 a = 1 [(buf.validate.field).int32 = {gt: 0, lte: 10}];
  int32 b = 2 [(buf.validate.field).int32 = {gte: 10, lt: 2}];
  int64 c = 3 [(buf.validate.field).int64 = {in: [1, 2]}];
  uint32 d = 4 [(buf.validate.field).uint32 = {not_in: [1], lt: 10}];
  double e = 5 [(buf.validate.field).double = {gte: 0, lt: 2, finite: true}];
  float f = 6 [(buf.validate.field).float.const = 1];
  string g = 7 [(buf.validate.field).string = {prefix: "a", suffix: "c", len: 3}];
  string h = 8 [(buf.validate.field).string = {contains: "b", not_contains: " ", min_bytes: 2}];
  string i = 9 [(buf.validate.field).string = {in: ["a", "ab"], not_in: ["é"], len_bytes: 2}];
  google.protobuf.Duration j = 10 [(buf.validate.field).duration = {gt: {}, lte: {seconds: 2}}];
  google.protobuf.Duration k = 11 [(buf.validate.field).duration = {in: [{seconds: 1}]}];
  repeated string l = 12 [(buf.validate.field).repeated = {
    min_items: 1, max_items: 2, unique: true, items: {string: {min_len: 1}}
  }];
  Colour m = 13 [(buf.validate.field).enum = {defined_only: true, not_in: [0]}];
  repeated Part n = 14 [(buf.validate.field).required = true];
  message Part { int32 x = 1 [(buf.validate.field).int32.gt = 1]; }
}
message Beyond {
  string a = 1 [(buf.validate.field).string.email = true];
  map<string, string> b = 2 [(buf.validate.field).map.min_pairs = 1];
  int32 c = 3 [(buf.validate.field).cel = {id: "odd", expression: "this % 2 == 1"}];
  Beyond again = 4;
}
"""


def values_of(field):
    if field.message_type is None:
        return {
            FieldDescriptor.CPPTYPE_STRING: st.sampled_from(TEXTS) | st.text(max_size=3),
            FieldDescriptor.CPPTYPE_BOOL: st.booleans(),
            FieldDescriptor.CPPTYPE_DOUBLE: st.floats() | st.sampled_from([0, 1, 2]),
            FieldDescriptor.CPPTYPE_FLOAT: st.sampled_from([0, 1, float("nan")]),
            FieldDescriptor.CPPTYPE_UINT32: st.integers(0, 11),
        }.get(field.cpp_type, st.sampled_from([-1, 0, 1, 2, 3, 10, 11, 100, 101]))
    if field.message_type.name == "Duration":
        return st.sampled_from([-1, -1e-6, 0, 1e-6, 1, 2, 2.5]).map(lambda s: timedelta(seconds=s))
    return (
        st.just({})
        if field.message_type.file.package == "google.protobuf"
        else fields_of(field.message_type)
    )


def fields_of(descriptor):
    def whole(field):
        if field.message_type and "Entry" in field.message_type.name:
            return st.dictionaries(*map(values_of, field.message_type.fields), max_size=2)
        return values_of(field) if field.has_presence else st.lists(values_of(field), max_size=3)

    return st.fixed_dictionaries({}, optional={f.name: whole(f) for f in descriptor.fields})


def check_agreement(cls, examples):
    broken = set()

    @settings(max_examples=examples)
    @given(fields_of(cls.DESCRIPTOR))
    def agree(fields):
        message = cls(**fields)
        ours = sorted(violation.rule_id for violation in validate(message))
        assert ours == real_rule_ids(message)
        broken.update(ours)

    agree()
    return broken


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    return pool_of(compile_proto(tmp_path_factory.mktemp("protos"), "rules.proto", EVERY_RULE))


@pytest.mark.parametrize("cls", [IncomingEvent, Event, Client, IdentifyRequest, BatchCreateRequest])
def test_agrees_with_protovalidate_on_what_is_sent(cls):
    broken = check_agreement(cls, 250)
    assert bool(broken) == (cls is not BatchCreateRequest)  # Its items are judged one by one.


@pytest.mark.parametrize("client", [None, {"user_agent": "bot"}])
@pytest.mark.parametrize("url", ["https://x", "https:///", "ftp://x"])
@pytest.mark.parametrize("identity", [{}, {"cookieless": True}, {"distinct_id": "a"}])
def test_agrees_with_protovalidate_on_crawler_requests(client, url, identity):
    event = {"kind": "crawler_request", "auto_properties": {"$url": {"string_value": url}}}
    message = IncomingEvent(event=event | identity | {"client": client})
    assert sorted(found.rule_id for found in validate(message)) == real_rule_ids(message)


def test_agrees_with_protovalidate_on_the_catalog():
    broken = set()
    for entry in catalog().values():
        broken |= check_agreement(message_class(entry.descriptor.full_name), 8)
    assert broken >= {"required", "double.gt", "string.pattern", "duration.gte", "int32.gte"}


def test_agrees_with_protovalidate_on_every_kind_of_rule(pool):
    cls = GetMessageClass(pool.FindMessageTypeByName("Rules"))
    assert unsupported_rules(cls) == []
    assert len(check_agreement(cls, 300)) == 26


def test_every_rule_of_what_is_sent_can_be_checked():
    known = [message_class(entry.descriptor.full_name) for entry in catalog().values()]
    for cls in (IncomingEvent, BatchCreateRequest, IdentifyRequest, BatchIdentifyRequest, *known):
        assert unsupported_rules(cls) == []


def test_names_the_rules_that_it_cannot_check(pool):
    assert unsupported_rules(GetMessageClass(pool.FindMessageTypeByName("Beyond"))) == [
        "Beyond.a [string.email]",
        "Beyond.b [map.min_pairs]",
        "Beyond.c [odd]",
    ]
    assert "common.v1.TimeRange [time_range.from_before_to]" in unsupported_rules(QueryRequest)


def test_a_violation_gives_the_path_and_the_rule_and_not_the_value():
    event = Event(custom_properties={"note": {"string_value": "secret" * 200}})
    assert (
        "custom_properties['note'].string_value: must be at most 1024 characters [string.max_len]"
        in map(str, validate(event))
    )


def test_a_batch_has_at_most_a_thousand_items():
    assert validate(BatchCreateRequest(events=[{}] * 1000)) == []
    assert [v.rule_id for v in validate(BatchCreateRequest(events=[{}] * 1001))] == [
        "repeated.max_items"
    ]
