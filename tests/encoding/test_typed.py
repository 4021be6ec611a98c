import pickle
import subprocess
import sys
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import pydantic
import pytest

import pug_async
from pug_async.encoding import EventEncoder
from pug_async.events import ErrorOccurred, Purchase, VideoSeeked
from tests.support.encoding import call, event_of, sent_event


@pytest.mark.parametrize(
    "arguments",
    [
        (Purchase(product_id=7, amount=49, quantity=2, gift_note="hi"),),
        (
            Purchase(productId="7", amount=Decimal(49), brand=None),
            {"quantity": 2.0, "gift_note": "hi"},
        ),
        ("purchase", {"product_id": "7", "amount": 49, "quantity": 2, "gift_note": "hi"}),
        ("purchase", {"productId": "7", "amount": 49.0, "quantity": 2, "gift_note": "hi"}),
    ],
)
def test_every_spelling_gives_the_same_event(arguments, caplog):
    event = sent_event("u", *arguments)
    assert event.kind == "purchase"
    assert (
        repr(event.properties)
        == "{'amount': 49.0, 'gift_note': 'hi', 'productId': '7', 'quantity': 2}"
    )
    assert not caplog.records


@pytest.mark.parametrize(
    ("given", "text"),
    [(1.5, "1.5s"), (0, "0s"), (timedelta(minutes=2), "120s"), ("0.25s", "0.25s")],
)
def test_a_duration_goes_as_text(given, text):
    assert (
        sent_event("u", VideoSeeked(video_id="v", to_position=given)).properties["toPosition"]
        == text
    )


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (Purchase(amount=-1), "amount: must be greater than 0.0 [double.gt]"),
        (Purchase(amount="secret"), "amount: must be a finite number [type]"),
        (Purchase(quantity=2**31), "quantity: must be a whole number that fits in 32 bits [type]"),
        (Purchase(currency="secret"), "currency: must match ^[A-Z]{3}$ [string.pattern]"),
        (VideoSeeked(), "video_id: value is required [required]"),
        (
            VideoSeeked(video_id="v", to_position=-0.5),
            "to_position: must be at least 0 [duration.gte]",
        ),
    ],
)
def test_a_broken_rule_refuses_a_typed_event_and_only_warns_of_a_string_kind(
    typed, message, caplog
):
    with pytest.raises(pug_async.InvalidItemError) as caught:
        sent_event("u", typed)
    assert str(caught.value) == f"{type(typed).__name__}: {message}"
    assert len(sent_event("u", typed.__pug_kind__, vars(typed)).properties) == len(vars(typed))
    [warning] = caplog.messages
    assert message in warning


def test_the_clients_properties_cannot_break_a_typed_event_unseen():
    encoder = EventEncoder({"order_id": "default", "region": "eu"})
    event = sent_event("u", Purchase(orderId="mine"), encoder=encoder)
    assert event.properties == {"orderId": "mine", "region": "eu"}


def test_a_catalog_event_is_a_plain_value():
    purchase = Purchase(order_id="secret")
    assert (purchase.order_id, purchase.orderId, purchase.amount) == ("secret", "secret", None)
    assert pickle.loads(pickle.dumps(purchase)) == Purchase(orderId="secret") != Purchase()
    assert "secret" not in repr(purchase)
    assert not hasattr(purchase, "nonsense")


def test_users_declare_their_own():
    @pug_async.event("report.exported")
    @dataclass(slots=True)
    class Exported:
        file_format: str
        sheets: list[str]

    @pug_async.event("report.shared")
    class Shared(pydantic.BaseModel):
        readers: int

    exported = Exported("csv", ["a"])
    captured = call("u", exported, {"extra": 1})
    exported.sheets.append("b")
    event = event_of(EventEncoder().encode(captured))
    assert event.kind == "report.exported"
    assert event.properties == {"file_format": "csv", "sheets": '["a"]', "extra": 1}
    assert sent_event("u", Shared(readers=3)).properties == {"readers": 3}


def test_the_decorator_refuses_a_bad_kind_or_class():
    with pytest.raises(ValueError, match="kind: must match"):
        pug_async.event("two words")
    with pytest.raises(TypeError, match="above @dataclass"):
        pug_async.event("k")(type("Plain", (), {}))
    with pytest.raises(TypeError, match="give the kind"):
        pug_async.event(dict)


def test_remove_pii_takes_out_the_marked_fields_under_either_spelling():
    encoder = EventEncoder(None, pug_async.remove_pii)
    crash = ErrorOccurred(error_code="E1", message="secret", stack="secret")
    assert sent_event("u", crash, encoder=encoder).properties == {"errorCode": "E1"}
    for key in ("file_name", "fileName"):
        upload = {key: "secret", "file_id": "f"}
        assert sent_event("u", "file_uploaded", upload, encoder=encoder).properties == {
            "fileId": "f"
        }
    assert sent_event("u", "mine", {"message": "m"}, encoder=encoder).properties == {"message": "m"}


def test_mypy_catches_a_misspelt_or_mistyped_field(tmp_path):
    lines = ["Purchase(amount=1, sku='a')", "Purchase(amonut=1)", "Purchase(amount='1')"]
    (tmp_path / "use.py").write_text("\n".join(["from pug_async.events import Purchase", *lines]))
    command = [sys.executable, "-m", "mypy", "use.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in output.splitlines() if ": error:" in line] == ["3", "4"]
