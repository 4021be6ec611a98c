"""The rules of access, as plain decisions. No socket is opened here."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pug_async.console._access import Access
from pug_async.console._refusal import RefusalError

TOKEN = "correct-horse-battery"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "box.test", "localhost.test"])
def test_any_address_but_loopback_needs_a_token(host):
    with pytest.raises(ValueError, match="PUG_CONSOLE_TOKEN"):
        Access.for_address(host, None)
    assert Access.for_address(host, TOKEN).token == TOKEN


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "::1", "localhost"])
def test_loopback_needs_none(host):
    assert Access.for_address(host, None).token is None


def test_the_token_can_come_from_the_environment_and_stays_out_of_the_repr(monkeypatch):
    monkeypatch.setenv("PUG_CONSOLE_TOKEN", TOKEN)
    access = Access.for_address("0.0.0.0", None)
    assert access.token == TOKEN
    assert TOKEN not in repr(access)


@pytest.mark.parametrize("token", ["shorty", "has a space in the middle", "é" * 20])
def test_a_weak_token_is_refused_without_being_repeated(token):
    with pytest.raises(ValueError, match="16 to 512") as caught:
        Access.for_address("127.0.0.1", token)
    assert token not in str(caught.value)


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:80", "127.0.0.1:9000", "[::1]:9", "[::1]"]
)
def test_without_a_token_both_name_and_peer_must_be_local(host):
    Access(None).check_address({"Host": host}, "127.0.0.1")
    with pytest.raises(RefusalError):
        Access(None).check_address({"Host": host}, "192.0.2.1")


@pytest.mark.parametrize("host", ["", "site.test", "127.0.0.1.site.test"])
def test_another_name_is_accepted_only_with_a_token(host):
    Access(TOKEN).check_address({"Host": host}, "192.0.2.1")
    with pytest.raises(RefusalError):
        Access(None).check_address({"Host": host}, "127.0.0.1")


@given(st.sampled_from(["Authorization", "Sec-WebSocket-Protocol"]), st.text())
def test_no_other_text_passes_for_the_token(header, text):
    for value in (text, f"Bearer {text}", f"Bearer {TOKEN}x{text}", f"pug, token.{text}"):
        with pytest.raises(RefusalError) as caught:
            Access(TOKEN).check_caller({header: value})
        assert caught.value.status == 401
