import gzip
import json
import pickle
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pug_async import Code, FieldViolation, RpcError
from pug_async.connect import (
    compress,
    decompress,
    error_from_json,
    error_to_json,
    is_passing,
    parse_message,
)
from pug_async.connect._protocol import error_from_reply, read_unary, request_headers
from pug_proto.sdk.events.v1.events_pb2 import BatchCreateResponse


@pytest.mark.parametrize(
    ("status", "code", "passing"),
    [
        *[
            (400, "internal", False),
            (401, "unauthenticated", False),
            (403, "permission_denied", False),
        ],
        *[(404, "unimplemented", False), (405, "unknown", False), (408, "unknown", True)],
        *[(429, "unavailable", True), (500, "unknown", True), (502, "unavailable", True)],
        *[(503, "unavailable", True), (504, "unavailable", True), (200, "unimplemented", False)],
    ],
)
def test_a_proxys_page_is_read_by_its_status(status, code, passing):
    error = error_from_reply(status, {"Content-Type": "text/html"}, b"<h1>Oh no</h1>")
    assert (error.code, error.http_status, is_passing(error)) == (code, status, passing)


def test_a_proxys_page_is_kept_short_on_one_line_and_without_the_key():
    page = b"<html><title>Bad\r\n\x1b[2JGateway</title> x-api-key: prv_0123456789" + b" word" * 9000
    message = error_from_reply(502, {}, page).message
    assert message.startswith("HTTP 502: Bad [2JGateway x-api-key: prv_... word")
    assert len(message) < 220


def test_a_redirect_names_its_location_without_its_secrets():
    error = error_from_reply(302, {"Location": "https://u:pw@sso.test/login?token=t"}, b"")
    assert error.code == "unimplemented"
    assert "redirect to https://sso.test/login:" in error.message


def test_only_the_database_fault_is_a_passing_unauthenticated():
    assert is_passing(RpcError("unauthenticated", "failed to validate API key", http_status=401))
    assert not is_passing(RpcError("unauthenticated", "invalid API key", http_status=401))


def test_an_error_keeps_its_details_through_json_and_pickle():
    violations = [FieldViolation("kind", "is required")]
    error = RpcError("invalid_argument", "bad", reason="R", request_id="r1", violations=violations)
    for copy in (error_from_json(error_to_json(error)), pickle.loads(pickle.dumps(error))):
        assert vars(copy) == vars(error)
    assert str(error) == "invalid_argument: bad; kind: is required (request r1)"


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("soon", None), ("-1", None), ("", None)]
)
def test_retry_after_in_seconds(header, seconds):
    assert error_from_reply(503, {"Retry-After": header}, b"").retry_after == seconds


def test_retry_after_as_a_date(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    assert (
        error_from_reply(503, {"Retry-After": formatdate(1_000_090, usegmt=True)}, b"").retry_after
        == 90
    )


@pytest.mark.parametrize(
    ("timeout", "header"), [(10, "10000"), (0, "1"), (1e8, None), (None, None)]
)
def test_the_timeout_header_is_positive_and_at_most_ten_digits(timeout, header):
    assert request_headers("prv_k", timeout).get("Connect-Timeout-Ms") == header


def test_decompression_is_bounded_and_strict():
    packed = gzip.compress(b"x" * 1000)
    assert decompress(packed, "gzip", 1000) == b"x" * 1000
    assert decompress(b"", "gzip") == b""
    for data, coding, code in [
        (packed, "gzip", "resource_exhausted"),
        (gzip.compress(b"x")[:-3], "gzip", "internal"),
        (gzip.compress(b"x")[:-8] + bytes(4) + (1).to_bytes(4, "little"), "gzip", "internal"),
        (b"x", "br", "unimplemented"),
    ]:
        with pytest.raises(RpcError) as caught:
            decompress(data, coding, 999)
        assert caught.value.code == code


@given(st.binary(max_size=300), st.integers(1, 3000), st.integers(-2, 2))
def test_our_gzip_and_the_standard_librarys_read_each_other(piece, repeats, spare):
    data = piece * repeats
    assert gzip.decompress(compress(data)) == data
    for packed in (compress(data), gzip.compress(data)):
        if spare >= 0 or not data:
            assert decompress(packed, "gzip", len(data) + max(spare, 0)) == data
        else:
            with pytest.raises(RpcError, match="larger than"):
                decompress(packed, "gzip", max(0, len(data) + spare))


json_values = st.recursive(
    st.none()
    | st.integers()
    | st.text(max_size=5)
    | st.sampled_from([*Code, "google.rpc.ErrorInfo"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["code", "message", "details", "type", "value"]), inner)
    ),
)
bodies = (
    st.binary() | json_values.map(lambda value: json.dumps(value).encode()) | st.just(b"[" * 99_999)
)
headers = st.fixed_dictionaries(
    {"Content-Type": st.sampled_from(["application/proto", "application/json"])},
    optional={"Content-Encoding": st.just("gzip"), "Retry-After": st.text(), "Location": st.text()},
)


@given(st.sampled_from([200, 204, 307, 400, 500]), headers, bodies | bodies.map(gzip.compress))
def test_any_reply_gives_a_message_or_our_error(status, headers, body):
    try:
        result = parse_message(BatchCreateResponse, read_unary(status, headers, body))
    except RpcError as error:
        result = error
    assert isinstance(result, RpcError) or status == 200
