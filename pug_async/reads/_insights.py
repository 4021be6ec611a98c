"""``pug.insights``."""

# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from pug_async.reads._blocking import BlockingReads, Reads, blocking, iterating
from pug_async.reads._listing import Paged
from pug_async.reads._pages import Pages

if TYPE_CHECKING:
    from pug_async.reads import arguments as a
    from pug_proto.common.v1 import filter_schema_pb2 as common
    from pug_proto.shared.insights.v1 import insights_pb2 as pb


class Insights(Reads):
    """Totals over everyone. Calls take arguments, wait and raise as those of ``Profiles`` do."""

    async def query(
        self,
        request: pb.QueryRequest | None = None,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.InsightsQuery],
    ) -> pb.QueryResponse:
        """Run an insight. Pug requires ``spec``, ``time_range`` and ``granularity``."""
        return await self._reader.call("insights.query", request, fields, timeout)

    def segment_users(
        self,
        request: pb.SegmentUsersRequest | None = None,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.InsightsSegmentUsers],
    ) -> Paged[str, pb.SegmentUsersResponse]:
        """The ids that did ``events`` in ``time_range``: await a page, or loop over all."""
        return Paged(Pages(self._reader, "insights.segment_users", request, fields, timeout))

    async def filter_schema(
        self,
        request: common.GetFilterSchemaRequest | None = None,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.InsightsFilterSchema],
    ) -> common.GetFilterSchemaResponse:
        """Return the event kinds and property keys that Pug has seen, most frequent first."""
        return await self._reader.call("insights.filter_schema", request, fields, timeout)

    async def property_values(
        self,
        property_key: str | pb.GetPropertyValuesRequest,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.InsightsPropertyValues],
    ) -> pb.GetPropertyValuesResponse:
        """Return up to 100 values of a property. Pug requires ``source``."""
        return await self._reader.call("insights.property_values", property_key, fields, timeout)


class SyncInsights(BlockingReads):
    """``Insights`` without ``await``. A paged call returns a page, and ``iter_...`` walks them."""

    _of = Insights
    query = blocking(Insights.query)
    segment_users = blocking(Insights.segment_users)
    iter_segment_users = iterating(Insights.segment_users)
    filter_schema = blocking(Insights.filter_schema)
    property_values = blocking(Insights.property_values)
