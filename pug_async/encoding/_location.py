"""A caller's ``location`` as automatic properties."""

import numbers
from decimal import Decimal
from typing import Any

from pug_async._support.log import Warnings
from pug_async._support.snapshot import Unsendable
from pug_async.encoding._values import MAX_TEXT, convert_all, repair

_KEYS = {
    "continent": "$continent",
    "country": "$country",
    "region": "$region",
    "city": "$city",
    "postal_code": "$postalCode",
    "postalCode": "$postalCode",
    "metro_code": "$metroCode",
    "metroCode": "$metroCode",
    "timezone": "$timezone",
    "latitude": "$latitude",
    "longitude": "$longitude",
}
LOCATION_FIELDS = {key: name for name, key in _KEYS.items() if name.islower()}
"""The name in ``location`` of each automatic property that comes from there."""

_DEGREES = {"$latitude": 90, "$longitude": 180}
_ISO_3166_CODES = """
AD AE AF AG AI AL AM AO AQ AR AS AT AU AW AX AZ BA BB BD BE BF BG BH BI BJ BL BM BN BO BQ BR BS
BT BV BW BY BZ CA CC CD CF CG CH CI CK CL CM CN CO CR CU CV CW CX CY CZ DE DJ DK DM DO DZ EC EE
EG EH ER ES ET FI FJ FK FM FO FR GA GB GD GE GF GG GH GI GL GM GN GP GQ GR GS GT GU GW GY HK HM
HN HR HT HU ID IE IL IM IN IO IQ IR IS IT JE JM JO JP KE KG KH KI KM KN KP KR KW KY KZ LA LB LC
LI LK LR LS LT LU LV LY MA MC MD ME MF MG MH MK ML MM MN MO MP MQ MR MS MT MU MV MW MX MY MZ NA
NC NE NF NG NI NL NO NP NR NU NZ OM PA PE PF PG PH PK PL PM PN PR PS PT PW PY QA RE RO RS RU RW
SA SB SC SD SE SG SH SI SJ SK SL SM SN SO SR SS ST SV SX SY SZ TC TD TF TG TH TJ TK TL TM TN TO
TR TT TV TW TZ UA UG UM US UY UZ VA VC VE VG VI VN VU WF WS YE YT ZA ZM ZW
"""
_COUNTRIES = frozenset(_ISO_3166_CODES.split())


def as_location(location: Any, warn: Warnings) -> dict[str, str | float]:
    """Return the automatic properties for a location. A bad field costs that field only."""
    if isinstance(location, Unsendable):
        warn("A location was left out: it %s.", str(location))
        return {}
    given = {name: (name, value) for name, value in location.items() if value is not None}
    converted = convert_all(given, _field, "location field", warn)
    found = {key: value for key, value in converted.values() if value != ""}
    if ("$latitude" in found) != ("$longitude" in found):
        warn("A location's coordinates were left out: give both latitude and longitude.")
        return {key: value for key, value in found.items() if key not in _DEGREES}
    return found


def _field(entry: tuple[str, Any]) -> tuple[str, str | float]:
    name, value = entry
    if (key := _KEYS.get(name)) is None:
        raise Unsendable(f"is not one of {', '.join(LOCATION_FIELDS.values())}")
    if limit := _DEGREES.get(key):
        number = isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool)
        if not number or not -limit <= float(value) <= limit:
            raise Unsendable(f"is not a number from -{limit} to {limit}")
        return key, float(value)
    if not isinstance(value, str) and type(value) is not int:
        raise Unsendable("is not text")
    text = repair(str(value).strip()[:MAX_TEXT])
    if key != "$country":
        return key, text
    if text and not (text.isascii() and text.upper() in _COUNTRIES):
        raise Unsendable("is not a two-letter ISO 3166-1 code")
    return key, text.upper()
