"""Query and SegmentUsers."""

from typing import Any

from pug_async.devserver._funnel import funnel
from pug_async.devserver._paging import page
from pug_async.devserver._sql import Sql, either, every
from pug_async.devserver._trends import segmentation, trends
from pug_async.errors import Code, RpcError
from pug_proto.shared.insights.v1 import insights_pb2 as pb

_ANSWERS = {"trends": trends, "segmentation": segmentation, "funnel": funnel}


def query(sql: Sql, request: Any) -> Any:
    """Answer the insights that SQLite can, and raise ``unimplemented`` for the others."""
    name = pb.InsightType.Name(request.spec.insight_type).removeprefix("INSIGHT_TYPE_").lower()
    if name not in _ANSWERS:
        raise RpcError(
            Code.UNIMPLEMENTED,
            f"a {name} insight needs a real Pug: the dev server answers {', '.join(_ANSWERS)}",
        )
    return pb.QueryResponse(**{name: _ANSWERS[name](sql, request)})


def segment_users(sql: Sql, request: Any) -> Any:
    """Return a page of the ids that have an event which matches any entry."""
    matching = either(sql.event_filter(entry.event) for entry in request.events)
    theirs = every(["distinct_id = user", sql.during(request), sql.groups(request), matching])
    rows, token = page(
        sql,
        request,
        columns="user",
        source="(SELECT id AS user FROM ids)",
        where=f"EXISTS (SELECT 1 FROM events INDEXED BY events_by_user WHERE {theirs})",
        order=["user"],
        ascending=True,
    )
    return pb.SegmentUsersResponse(
        distinct_ids=[user for (user,) in rows], next_page_token=token or None
    )
