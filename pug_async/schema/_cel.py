"""The CEL rules of events and identifies, as Python.

Each is keyed by its expression's exact text, so a rule that changes in the schema turns up in
``unsupported_rules()`` instead of being checked the old way.
"""

import ipaddress
import re
from collections.abc import Callable, Mapping
from typing import Any

_CRAWLER = "crawler_request"


def _is_ip(text: str) -> bool:
    # A zone may hold any text here, which ``ipaddress`` does not allow.
    address, percent, zone = text.partition("%")
    try:
        version = ipaddress.ip_address(address).version
    except ValueError:
        return False
    return not percent or (version == 6 and bool(zone))


def _has_crawler_shape(event: Any) -> bool:
    url = event.auto_properties.get("$url")
    return bool(event.HasField("client") and url and re.match("https?://[^/?#]", url.string_value))


def _is_anonymous(event: Any) -> bool:
    return not event.distinct_id and not event.session_id


EXPRESSIONS: Mapping[str, Callable[[Any], object]] = {
    "!this.startsWith('cookieless-')": lambda text: not text.startswith("cookieless-"),
    "!this.startsWith('crawler-')": lambda text: not text.startswith("crawler-"),
    r"!this.contains('\u0000')": lambda text: "\0" not in text,
    "this == '' || this.isIp()": lambda text: not text or _is_ip(text),
    "this.auto_properties.all(k, k.startsWith('$'))": lambda event: all(
        key.startswith("$") for key in event.auto_properties
    ),
    "this.custom_properties.all(k, !k.startsWith('$'))": lambda event: (
        not any(key.startswith("$") for key in event.custom_properties)
    ),
    "this.cookieless || this.kind == 'crawler_request'"
    " || (this.distinct_id != '' && this.session_id != '')": lambda event: (
        event.cookieless or event.kind == _CRAWLER or (event.distinct_id and event.session_id)
    ),
    "!this.cookieless || (this.distinct_id == '' && this.session_id == '')": lambda event: (
        not event.cookieless or _is_anonymous(event)
    ),
    "!this.distinct_id.startsWith('cookieless-')": lambda event: (
        not event.distinct_id.startswith("cookieless-")
    ),
    "!this.distinct_id.startsWith('crawler-')": lambda event: (
        not event.distinct_id.startswith("crawler-")
    ),
    "!has(this.client) || this.kind == 'crawler_request'": lambda event: (
        not event.HasField("client") or event.kind == _CRAWLER
    ),
    "this.kind != 'crawler_request' || (has(this.client) && '$url' in this.auto_properties"
    " && this.auto_properties['$url'].string_value.matches('^https?://[^/?#]+'))": lambda event: (
        event.kind != _CRAWLER or _has_crawler_shape(event)
    ),
    "this.kind != 'crawler_request'"
    " || (this.distinct_id == '' && this.session_id == '' && !this.cookieless)": lambda event: (
        event.kind != _CRAWLER or (_is_anonymous(event) and not event.cookieless)
    ),
}
