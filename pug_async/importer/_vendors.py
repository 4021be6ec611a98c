"""What other vendors' exports call things."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Vendor:
    """One export format."""

    name: str = ""
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each role, the full names of the columns that can fill it, best first."""
    skipped: Collection[str] = ()
    """Full names, and names with a ``$`` wherever they are."""
    automatic: Mapping[str, str] = field(default_factory=dict)
    """Columns that Pug has an automatic property for, by their short names."""
    kinds: Mapping[str, str] = field(default_factory=dict)
    timezone: str | None = None


_SHARED = {
    "$current_url": "$url",
    "$referrer": "$referrer",
    "$browser": "$browser",
    "$browser_version": "$browserVersion",
    "$os": "$os",
    "$os_version": "$osVersion",
    "$device": "$device",
}

POSTHOG = Vendor(
    "PostHog",
    roles={
        "distinct_id": ("distinct_id",),
        "external_id": ("distinct_id",),
        "kind": ("event",),
        "timestamp": ("timestamp",),
        "event_id": ("uuid", "id"),
        "session_id": ("properties.$session_id",),
        "deleted": ("is_deleted",),
    },
    skipped=(
        *("$ip", "ip", "properties.token", "properties.distinct_id", "team_id", "_inserted_at"),
        *("elements", "elements_chain", "$elements", "$elements_chain"),
        *("person", "person_properties", "$set", "$set_once", "set", "set_once"),
        *("person_version", "person_distinct_id_version"),
    ),
    automatic=_SHARED
    | {
        "$geoip_country_code": "$country",
        "$geoip_subdivision_1_name": "$region",
        "$geoip_city_name": "$city",
        "$geoip_postal_code": "$postalCode",
        "$geoip_time_zone": "$timezone",
    },
    kinds={"$pageview": "page_view", "$screen": "screen_view", "$rageclick": "rage_click"},
    timezone="UTC",
)

MIXPANEL = Vendor(
    "Mixpanel",
    roles={
        "distinct_id": ("properties.distinct_id",),
        "external_id": ("$distinct_id",),
        "kind": ("event",),
        "timestamp": ("properties.time",),
        "event_id": ("properties.$insert_id",),
    },
    skipped=(
        *("$ip", "properties.ip", "properties.token"),
        *("properties.mp_processing_time_ms", "$mp_api_timestamp_ms"),
    ),
    automatic=_SHARED | {"mp_country_code": "$country", "$region": "$region", "$city": "$city"},
    kinds={"$mp_web_page_view": "page_view"},
)

NONE = Vendor()


def recognise(names: Collection[str], chosen: str | None) -> Vendor:
    """Return the vendor whose export has these columns."""
    if chosen:
        return {"posthog": POSTHOG, "mixpanel": MIXPANEL, "none": NONE}[chosen]
    has = set(names).issuperset
    if has({"event", "properties.time", "properties.distinct_id"}) and not has({"distinct_id"}):
        return MIXPANEL
    if has({"$distinct_id", "$properties"}):
        return MIXPANEL
    marked = has({"elements_chain"}) or any(name.startswith("properties.$") for name in names)
    if has({"event", "distinct_id", "timestamp"}) and marked:
        return POSTHOG
    return POSTHOG if has({"distinct_id", "person_distinct_id_version"}) else NONE
