"""``pug.activity``."""

# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from pug_async.reads._blocking import BlockingReads, Reads, blocking, iterating
from pug_async.reads._listing import Paged
from pug_async.reads._pages import Pages

if TYPE_CHECKING:
    from pug_async.encoding import Id
    from pug_async.reads import arguments as a
    from pug_proto.common.v1 import filter_schema_pb2 as common
    from pug_proto.shared.activity.v1 import activity_pb2 as pb


class Activity(Reads):
    """What people did. The calls take arguments, wait and raise as those of ``Profiles`` do."""

    def feed(
        self,
        distinct_id: Id | pb.GetActivityFeedRequest,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.ActivityFeed],
    ) -> Paged[pb.ActivityEvent, pb.GetActivityFeedResponse]:
        """One person's events under all their ids, newest first: await a page, or loop over all."""
        return Paged(Pages(self._reader, "activity.feed", distinct_id, fields, timeout))

    def event_explorer(
        self,
        request: pb.GetEventExplorerRequest | None = None,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.ActivityEventExplorer],
    ) -> Paged[pb.ActivityEvent, pb.GetEventExplorerResponse]:
        """Everyone's events, newest first: await a page, or loop over all."""
        return Paged(Pages(self._reader, "activity.event_explorer", request, fields, timeout))

    async def heatmap(
        self,
        distinct_id: Id | pb.GetActivityHeatmapRequest,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.ActivityHeatmap],
    ) -> pb.GetActivityHeatmapResponse:
        """Return a person's count of events for each UTC day, by default of the last 60."""
        return await self._reader.call("activity.heatmap", distinct_id, fields, timeout)

    def profile_sessions(
        self,
        distinct_id: Id | pb.GetProfileSessionsRequest,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.ActivityProfileSessions],
    ) -> Paged[pb.ProfileSession, pb.GetProfileSessionsResponse]:
        """One person's sessions, latest first: await a page, or loop over all."""
        return Paged(Pages(self._reader, "activity.profile_sessions", distinct_id, fields, timeout))

    async def profile_stats(
        self,
        distinct_id: Id | pb.GetProfileStatsRequest,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.ActivityProfileStats],
    ) -> pb.GetProfileStatsResponse:
        """Return a person's totals, latest device and place, and heatmap."""
        return await self._reader.call("activity.profile_stats", distinct_id, fields, timeout)

    async def filter_schema(
        self,
        request: common.GetFilterSchemaRequest | None = None,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.ActivityFilterSchema],
    ) -> common.GetFilterSchemaResponse:
        """Return the event kinds and property keys that Pug has seen, most frequent first."""
        return await self._reader.call("activity.filter_schema", request, fields, timeout)

    async def property_values(
        self,
        property_key: str | pb.GetPropertyValuesRequest,
        *,
        timeout: float | None = None,
        **fields: Unpack[a.ActivityPropertyValues],
    ) -> pb.GetPropertyValuesResponse:
        """Return up to 100 values of a property. Pug requires ``source``."""
        return await self._reader.call("activity.property_values", property_key, fields, timeout)


class SyncActivity(BlockingReads):
    """``Activity`` without ``await``. A paged call returns a page, and ``iter_...`` walks them."""

    _of = Activity
    feed = blocking(Activity.feed)
    iter_feed = iterating(Activity.feed)
    event_explorer = blocking(Activity.event_explorer)
    iter_event_explorer = iterating(Activity.event_explorer)
    heatmap = blocking(Activity.heatmap)
    profile_sessions = blocking(Activity.profile_sessions)
    iter_profile_sessions = iterating(Activity.profile_sessions)
    profile_stats = blocking(Activity.profile_stats)
    filter_schema = blocking(Activity.filter_schema)
    property_values = blocking(Activity.property_values)
