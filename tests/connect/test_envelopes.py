import gzip
import struct
import tracemalloc
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pug_async import FieldViolation, RpcError
from pug_async.connect import EnvelopeDecoder, encode_end, encode_envelope

cuts = st.lists(st.integers(0, 400), max_size=12)


def frame(flags, payload):
    return struct.pack(">BI", flags, len(payload)) + payload


def decode(data, at=(), coding="gzip", limit=1000):
    """Return the messages, and the error that ended them."""
    decoder, messages = EnvelopeDecoder(coding, limit), []
    try:
        for start, end in pairwise([0, *sorted(at), None]):
            messages.extend(decoder.feed(data[start:end]))
        decoder.finish()
    except RpcError as error:
        return messages, error
    return messages, None


@given(st.lists(st.tuples(st.binary(max_size=60), st.booleans())), st.booleans(), cuts)
def test_messages_survive_any_split(messages, zipped_end, at):
    data = b"".join(encode_envelope(each, gzip=zipped) for each, zipped in messages)
    assert decode(data + encode_end(gzip=zipped_end), at) == ([m for m, _ in messages], None)


json_like = st.sampled_from(
    [b"{}", b"[]", b'{"error":1}', b'{"error":{"code":[]}}', b"[" * 900, b"\xff"]
) | st.builds(
    b'{"error":{"code":"internal","details":[{"type":1,"value":%d}]}}'.__mod__, st.just(1)
)
payloads = st.binary(max_size=40) | json_like
frames = st.builds(frame, st.integers(0, 4), payloads | payloads.map(gzip.compress))


@given(st.lists(frames | st.binary(max_size=20)), cuts, st.sampled_from([None, "gzip", "br"]))
def test_any_bytes_give_messages_or_our_error_however_they_are_split(parts, at, coding):
    whole, split = decode(b"".join(parts), (), coding), decode(b"".join(parts), at, coding)
    assert (split[0], str(split[1])) == (whole[0], str(whole[1]))


def test_no_prefix_of_a_stream_passes_for_the_whole():
    data = encode_envelope(b"one") + encode_envelope(b"two", gzip=True) + encode_end()
    assert {decode(data[:length])[1].code for length in range(len(data))} == {"unavailable"}


def test_the_closing_error_comes_after_the_messages_with_its_details():
    sent = RpcError("not_found", "no", reason="GONE", violations=[FieldViolation("id", "bad")])
    messages, error = decode(encode_envelope(b"one") + encode_end(sent, gzip=True))
    assert messages == [b"one"]
    assert (error.code, error.reason, error.violations) == ("not_found", "GONE", sent.violations)


@pytest.mark.parametrize(
    ("data", "coding", "text"),
    [
        (frame(8, b""), None, "unknown flags"),
        (frame(1, gzip.compress(b"x")), None, "no header says how"),
        (frame(1, b"not gzip"), "gzip", "not valid gzip"),
        (frame(2, b"null"), None, "not a JSON object"),
        (frame(2, b'{"error": {}}'), None, "ended in an error"),
        (encode_end() + b"\0", None, "after its last envelope"),
        (struct.pack(">BI", 0, 1001), None, "larger than 1000"),
    ],
)
def test_malformed_streams_are_refused(data, coding, text):
    assert text in str(decode(data, coding=coding)[1])


def test_a_gzip_bomb_is_refused_without_being_inflated():
    bomb = frame(1, gzip.compress(bytes(20_000_000)))
    assert decode(bomb, limit=100_000)[1].code == "resource_exhausted"
    tracemalloc.start()
    with suppress(RpcError):
        list(EnvelopeDecoder("gzip", 100_000).feed(bomb))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000
