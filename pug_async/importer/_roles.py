"""Which column says who, what and when."""

import re
from collections.abc import Collection
from typing import NamedTuple

from pug_async.importer._errors import BadImportError
from pug_async.importer._options import Options
from pug_async.importer._vendors import Vendor

CONTAINERS = ("properties", "$properties", "event_properties", "traits")
"""Columns whose members are columns themselves, named as in ``properties.plan``."""


class _Role(NamedTuple):
    option: str
    tiers: tuple[str, ...]
    """Aliases without case or punctuation. A later tier counts only if no earlier one is there."""
    advice: str = ""
    """What to say if there is no such column. Empty for a role that may go unfilled."""


_PEOPLE = "distinctid userid externalid uid customerid"
_NAME_IT = "Name it with --id-column."
_EVENT_ROLES = {
    "distinct_id": _Role(
        "id_column", (_PEOPLE, "user personid visitorid anonymousid username email"), _NAME_IT
    ),
    "kind": _Role(
        "kind_column",
        ("kind event eventname eventtype eventkind", "action type name"),
        "Name it with --kind-column, or give every row one with --kind.",
    ),
    "timestamp": _Role(
        "timestamp_column",
        (
            "timestamp time ts datetime eventtime eventtimestamp occurtime occurredat",
            "date eventdate createdat created",
        ),
        "Name it with --timestamp-column, or give every row one with --timestamp.",
    ),
    "event_id": _Role("event_id_column", ("eventid eventuuid insertid", "uuid")),
    "session_id": _Role("session_column", ("sessionid", "session")),
}
_PROFILE_ROLES = {
    "external_id": _Role("id_column", (_PEOPLE, "id user personid", "username email"), _NAME_IT),
    "anonymous_id": _Role("", ("anonymousid",)),
    "deleted": _Role("", ()),
}
_MOST_LISTED = 30


def find_roles(names: Collection[str], vendor: Vendor, options: Options) -> dict[str, str]:
    """Return the column of each role. The role ``date`` is the day of a bare time of day."""
    chosen = {name: _chosen(role, options) for name, role in _roles(options).items()}
    found = {role: column_named(given, names) for role, given in chosen.items() if given}
    skipped = {name for given in options.skip for name in _matches(given, names)}
    free = [name for name in names if name not in skipped and name not in found.values()]
    problems = []
    for name, role in _roles(options).items():
        if chosen[name] is not None:
            continue
        candidates = [c for c in vendor.roles.get(name, ()) if c in free][:1]
        if not vendor.name:
            candidates = _candidates(role, free)
        if len(candidates) == 1:
            found[name] = candidates[0]
        elif candidates:
            flag = role.option.replace("_", "-") or "skip"
            problems.append(
                f"{_listed(candidates)} could each be the {name}. Choose with --{flag}."
            )
        elif role.advice:
            problems.append(f"no column looks like the {name}. {role.advice}")
    if problems and not found:
        _explain_lack_of_roles(names)
    if problems:
        raise BadImportError("\n".join([*problems, f"its columns are {_listed(names)}."]))
    days = [name for name in free if _plain(name) in ("date", "eventdate")]
    if days and _plain(found.get("timestamp", "")) in ("time", "eventtime"):
        found["date"] = days[0]
    return found


def count_roles(names: Collection[str], options: Options) -> int:
    """Say how many of the columns that an import needs a row would name, were it the header."""
    plain = set(map(_plain, names))
    needed = [(_chosen(role, options), role) for role in _roles(options).values() if role.advice]
    return sum(
        not plain.isdisjoint([_plain(given)] if given else " ".join(role.tiers).split())
        for given, role in needed
    )


def column_named(given: str, names: Collection[str]) -> str:
    """Return the column that a user means, however they spelled it."""
    if len(matches := _matches(given, names)) == 1:
        return matches[0]
    raise BadImportError(f"no one column is named {given!r}. Choose from {_listed(names)}.")


def short_name(name: str) -> str:
    """Return a column's name without that of the object it came from."""
    container, _, member = name.partition(".")
    return member if member and container.lower() in CONTAINERS else name


def _explain_lack_of_roles(names: Collection[str]) -> None:
    """Raise if no flag for a column could help. A row that is no header is not quoted."""
    if any(re.search(r"^\d|@", name) for name in names):
        raise BadImportError(
            "no line near its top names the columns. Add a header, or give its line with"
            " --header-line, or name the columns with --id-column and the like."
        )
    if "results" in names:
        raise BadImportError("its rows are inside 'results'. Take them out: jq -c '.results[]'")


def _matches(given: str, names: Collection[str]) -> list[str]:
    for spell in (str, short_name, _plain, lambda name: _plain(short_name(name))):
        if matches := [name for name in names if spell(name) == spell(given)]:
            return matches
    return []


def _roles(options: Options) -> dict[str, _Role]:
    if options.profiles:
        return _PROFILE_ROLES
    fixed = {"kind": options.kind, "timestamp": options.timestamp}
    return {name: role for name, role in _EVENT_ROLES.items() if not fixed.get(name)}


def _chosen(role: _Role, options: Options) -> str | None:
    given: str | None = getattr(options, role.option, None)
    return (given or None) if role.advice else given


def _candidates(role: _Role, names: Collection[str]) -> list[str]:
    for tier in role.tiers:
        if found := [name for name in names if _plain(name) in tier.split()]:
            return found
    return []


def _plain(name: str) -> str:
    return re.sub(r" \(\d+\)$|[\W_]", "", name.casefold())


def _listed(names: Collection[str]) -> str:
    shown = ", ".join(repr(name[:60]) for name in list(names)[:_MOST_LISTED])
    return shown + (" and more" if len(names) > _MOST_LISTED else "")
