"""What Starlette and FastAPI add to an ASGI scope. Neither has to be installed."""

from collections.abc import Callable, Mapping, MutableMapping
from functools import cache
from typing import Any


def as_request(scope: MutableMapping[str, Any]) -> Mapping[str, Any]:
    """Return Starlette's request, which is also a mapping over the scope, or else the scope."""
    request_class = _request_classes().get(scope["type"])
    return request_class(scope) if request_class else scope


@cache
def _request_classes() -> dict[str, Callable[[MutableMapping[str, Any]], Mapping[str, Any]]]:
    try:
        from starlette.requests import HTTPConnection, Request
    except ModuleNotFoundError:
        return {}
    return {"http": Request, "websocket": HTTPConnection}


def route_template(scope: Mapping[str, Any], root_path: str) -> str | None:
    """Return the template that the request matched, given the root path that it arrived with.

    It is built from the routes alone, so nothing that the client wrote can be part of it.
    """
    prefix = _mounts(scope.get("router"), scope.get("root_path", "")[len(root_path) :])
    route = scope.get("route")
    # Newer FastAPI leaves an included router's routes as they are, and keeps their prefix here.
    included = scope.get("fastapi", {}).get("effective_route_context")
    if included is not None and getattr(included, "original_route", None) is route:
        route = included
    if route is None or hasattr(type(route), "routes"):  # No match, or a mount without routes.
        return f"{prefix}/{{path}}" if prefix else None
    template = getattr(route, "path_format", None)
    return None if template is None else f"{prefix}{template}"


def _mounts(router: object, mounted_at: str) -> str:
    """Return the templates of the mounts that led to ``mounted_at``, joined."""
    for route in getattr(router, "routes", ()) if mounted_at else ():
        is_mount = hasattr(route, "routes") and hasattr(route, "path_regex")
        if is_mount and (match := route.path_regex.match(f"{mounted_at}/")):
            inner = _mounts(route, f"/{match['path']}".removesuffix("/"))
            return f"{route.path_format.removesuffix('/{path}')}{inner}"
    return ""
