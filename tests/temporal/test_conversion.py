import dataclasses
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pydantic
import pytest
from google.protobuf.duration_pb2 import Duration
from hypothesis import given
from hypothesis import strategies as st
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.common import RawValue
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import (
    DataConverter,
    PayloadCodec,
    WithSerializationContext,
    WorkflowSerializationContext,
)
from temporalio.exceptions import ApplicationError

import pug_async
from pug_async.events import Purchase
from pug_async.temporal import Erasure, PayloadError, PugPlugin, _json
from pug_async.temporal._failures import from_rpc_error
from pug_proto.shared.profiles.v1.profiles_pb2 import Profile
from tests.temporal import flows
from tests.temporal.rig import API_KEY, KEY, history_bytes

PROFILE = Profile(external_id="user_42", create_time=datetime(2026, 1, 2, tzinfo=UTC))
PURCHASE = Purchase(product_id="sku", amount=Decimal("49.90"), at=datetime(2026, 1, 2, tzinfo=UTC))
EXPORTED = flows.Exported(3, Decimal("0.5"), flows.Plan.PRO)


@pug_async.event("trial.started")
class Trial(pydantic.BaseModel):
    length: timedelta = pydantic.Field(alias="trialLength")


class Address(pydantic.BaseModel):
    city: str


@dataclasses.dataclass
class Basket:
    owner: Profile | None
    items: list[Purchase]


def converter(theirs=DataConverter.default, keys=(KEY,), **options):
    plugin = PugPlugin(pug_async.Client(API_KEY), keys=keys, **options)
    return plugin.configure_client({"data_converter": theirs})["data_converter"]


@pytest.mark.parametrize("theirs", [DataConverter.default, pydantic_data_converter])
@pytest.mark.parametrize(
    ("value", "hint"),
    [
        (None, None),
        (b"\x00raw", bytes),
        ({"a": [1, 2.5, None]}, None),
        (Duration(seconds=3), Duration),
        (PROFILE, None),
        (PROFILE, Profile | None),
        (PURCHASE, None),
        (PURCHASE, Purchase),
        (EXPORTED, flows.Exported),
        (Trial(trialLength=timedelta(14)), Trial),
        ([PROFILE, PROFILE], list[Profile]),
        ({"last": PURCHASE}, None),
        (Basket(PROFILE, [PURCHASE]), Basket),
        (Erasure(42, settle=timedelta(2)), None),
    ],
)
async def test_values_round_trip(theirs, value, hint):
    ours = converter(theirs)
    assert await ours.decode(await ours.encode([value]), [hint]) == [value]


async def test_other_values_are_written_just_as_the_users_converter_writes_them():
    values = [Address(city="Oslo"), None, b"raw", {"a": 1}, RawValue(Payload(data=b"as it is"))]
    ours = converter(pydantic_data_converter)
    assert (await ours.decode(await ours.encode(values[:1]), [Address]))[0].city == "Oslo"
    assert await ours.encode(values) == await pydantic_data_converter.encode(values)


scalars = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.integers(2**64, 2**200), st.binary()),
    *(st.text(st.characters()), st.just("$pug"), st.floats(allow_nan=False), st.uuids()),
    *(st.datetimes(timezones=st.sampled_from([None, UTC])), st.dates(), st.timedeltas()),
    st.decimals(allow_nan=False),
)
keys = st.text() | st.just("$pug") | st.integers() | st.dates()


@given(st.recursive(scalars, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(keys, x)))
def test_json_keeps_every_value_and_its_type(value):
    assert repr(_json.loads(_json.dumps(value))) == repr(value)


async def test_a_value_with_no_form_is_refused_by_its_type():
    with pytest.raises(TypeError, match="holds the type object"):
        await converter().encode([Purchase(extra=object())])


@pytest.mark.parametrize("count", [100, 100_000])
async def test_payloads_are_compressed_and_never_encrypted_alike(count):
    ours, value = converter(encrypt_all=True), ["user_42"] * count
    first, second = await ours.encode([value, value])
    assert first.data != second.data
    assert len(first.data) < count * 2
    assert b"user_42" not in first.SerializeToString()
    assert await ours.decode([first]) == [value]


async def test_keys_rotate(monkeypatch):
    newer = "n" * 32
    monkeypatch.setenv("PUG_TEMPORAL_KEYS", f"{newer}, {KEY}")
    under_old = await converter(keys=[KEY]).encode([PROFILE])
    rotated = converter(keys=None)
    assert await rotated.decode(under_old) == [PROFILE]
    under_new = await rotated.encode([PROFILE])
    assert await converter(keys=[newer]).decode(under_new) == [PROFILE]
    with pytest.raises(PayloadError, match="lacks"):
        await converter(keys=[KEY]).decode(under_new)


async def test_by_default_only_our_own_payloads_are_encrypted():
    theirs, ours = await converter().encode(["plain", PROFILE])
    assert (theirs.data, b"user_42" in ours.data) == (b'"plain"', False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda payload: setattr(payload, "data", payload.data[:-1]), "altered"),
        (lambda payload: setattr(payload, "data", b""), "altered"),
        (lambda payload: payload.metadata.update({"compression": b"zlib"}), "altered"),
        (lambda payload: payload.metadata.update({"version": b"2"}), "later release"),
    ],
)
async def test_a_changed_payload_is_refused(change, message):
    [payload] = await converter().encode([PROFILE])
    change(payload)
    with pytest.raises(PayloadError, match=message):
        await converter().decode([payload])


@dataclasses.dataclass
class Labelling(PayloadCodec, WithSerializationContext):
    label: bytes = b""

    def with_context(self, context):
        return Labelling(context.workflow_id.encode())

    async def encode(self, payloads):
        return [Payload(metadata={"for": self.label}, data=p.SerializeToString()) for p in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(payload.data) for payload in payloads]


async def test_the_users_codec_still_runs_and_gets_its_context():
    context = WorkflowSerializationContext(namespace="default", workflow_id="order-7")
    ours = converter(DataConverter(payload_codec=Labelling())).with_context(context)
    [payload] = await ours.encode([PROFILE])
    assert (payload.metadata["for"], b"user_42" in payload.data) == (b"order-7", False)
    assert await ours.decode([payload]) == [PROFILE]


async def test_a_failure_stays_hidden_when_it_is_read_and_raised_again():
    ours = converter(encrypt_all=True)
    error = ApplicationError("no plan for user_42", PROFILE)
    error.__cause__ = KeyError("user_42")
    for _ in range(2):
        failure = Failure()
        await ours.encode_failure(error, failure)
        assert b"user_42" not in failure.SerializeToString()
        error = await ours.decode_failure(failure)
        assert (error.message, error.details) == ("no plan for user_42", (PROFILE,))
        assert error.cause.message == "'user_42'"


async def test_by_default_the_users_own_failures_are_left_readable():
    failure = Failure()
    await converter().encode_failure(ApplicationError("out of stock"), failure)
    assert failure.message == "out of stock"


def test_only_permanent_codes_are_final():
    final = {
        code for code in pug_async.Code if from_rpc_error(pug_async.RpcError(code)).non_retryable
    }
    assert final == {
        *("invalid_argument", "not_found", "already_exists", "permission_denied"),
        *("failed_precondition", "unimplemented", "unauthenticated"),
    }
    busy = from_rpc_error(pug_async.RpcError("unavailable", retry_after=7))
    assert busy.next_retry_delay == timedelta(seconds=7)


async def test_messages_and_events_pass_through_a_workflow_and_an_activity(rig):
    await rig.work()
    handle = await rig.start(flows.Echo, PROFILE, PURCHASE, EXPORTED)
    assert await handle.result() == (PROFILE, PURCHASE, EXPORTED)
    assert b"user_42" not in await history_bytes(handle)
