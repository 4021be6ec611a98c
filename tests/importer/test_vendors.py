from datetime import UTC, datetime
from pathlib import Path

from pug_async.importer import preview_file

SAMPLES = Path(__file__).parent / "samples"


async def test_posthog():
    preview = await preview_file(SAMPLES / "posthog.jsonl")
    view, signup = preview.items
    assert (view.kind, signup.kind) == ("page_view", "user_signed_up")
    assert view.event_id == "0195604a-7c00-7a11-8f00-5d1c0e7b9a01"
    assert view.session_id == "0195604a-1111-7222-8333-444455556666"
    assert view.auto_properties["$url"] == "https://example.com/pricing?utm_source=news"
    assert view.location == {"country": "DE"}
    assert view.properties.keys() == {
        *("created_at", "person_id", "feature_new-nav", "lib", "posthog_lib")
    }
    assert signup.timestamp == datetime(2025, 3, 4, 9, 16, tzinfo=UTC)
    notes = "\n".join(preview.notes)
    for change in ("$pageview -> page_view", "$lib -> posthog_lib", "properties.$ip"):
        assert change in notes


async def test_a_table_from_posthog(read):
    [event] = (
        await read(
            "*.uuid,*.event,*.properties.$browser,*.properties.n,*.timestamp,*.distinct_id\n"
            "0195604a-7c00-7a11-8f00-5d1c0e7b9a01,$autocapture,Safari,2,2025-03-04 09:15:00,u\n"
        )
    ).items
    assert (event.kind, event.properties) == ("autocapture", {"n": 2})
    assert event.auto_properties["$browser"] == "Safari"


async def test_mixpanel():
    preview = await preview_file(SAMPLES / "mixpanel.jsonl")
    signup, view = preview.items
    assert (signup.distinct_id, signup.kind, view.kind) == ("u_1", "Signed_Up", "page_view")
    assert signup.timestamp == datetime(2025, 3, 4, 9, 15, tzinfo=UTC)
    assert view.timestamp == datetime(2025, 3, 4, 9, 16, 0, 250_000, tzinfo=UTC)
    assert signup.location == {"city": "Lyon", "country": "FR"}
    assert signup.properties == {
        "Signup_Method": "email",
        "screen_width": 1440,
        "source_event_id": "kqzvTnwbAxe1",
    }
    assert (preview.total, preview.rejected, preview.skipped) == (3, 0, 1), (
        "a raw export repeats events"
    )


async def test_people_from_mixpanel(read):
    content = '{"$distinct_id": 4, "$properties": {"$email": "a@b.c", "tags": ["x"]}}'
    [person] = (await read(content, profiles=True)).items
    assert (person.external_id, person.traits) == ("4", {"email": "a@b.c", "tags": ["x"]})


async def test_people_deleted_in_posthog_stay_deleted(read):
    row = '{"distinct_id": "%s", "person_distinct_id_version": 1, "is_deleted": %s}\n'
    preview = await read(row % ("kept", "false") + row % ("gone", "true"), profiles=True)
    assert [person.external_id for person in preview.items] == ["kept"]
