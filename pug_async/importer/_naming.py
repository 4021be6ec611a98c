"""Names that Pug accepts, for kinds and properties that have none."""

import re
import unicodedata
from collections.abc import Iterable

from pug_async.importer._errors import BadImportError
from pug_async.importer._vendors import Vendor

LEGAL_KIND = re.compile(r"[A-Za-z0-9_.-]+")
FILTERABLE_KEY = re.compile(r"[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*")


def legal(name: str) -> str:
    """Join a name's words by underscores, without accents. Other scripts are left as they are."""
    if LEGAL_KIND.fullmatch(name):
        return name
    bare = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    joined = re.sub(r"[^\w.-]+", "_", bare).strip("_")
    return joined if LEGAL_KIND.fullmatch(joined) else name


def name_kinds(kinds: Iterable[str], vendor: Vendor, chosen: dict[str, str]) -> dict[str, str]:
    """Return what each kind is sent as, leaving out those that cannot be.

    In a file of the user's own only spaces and a first ``$`` are mended: other signs may well
    mark a bad row.
    """
    names: dict[str, str] = {}
    owners: dict[str, str] = {}
    for kind in kinds:
        name = chosen.get(kind) or vendor.kinds.get(kind)
        name = name or (legal(kind) if vendor.name else "_".join(kind.lstrip("$").split()))
        if LEGAL_KIND.fullmatch(name):
            names[kind] = name
            if (
                kind not in chosen
                and (other := owners.setdefault(name, kind)).split() != kind.split()
            ):
                raise BadImportError(
                    f"the kinds {other!r} and {kind!r} would both become {name!r}."
                    " Name one with --rename-kind OLD=NEW. The same name merges them."
                )
        elif kind in chosen:
            raise BadImportError("--rename-kind takes a new name of letters, digits, _ . and -")
    return names
