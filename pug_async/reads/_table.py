"""The reads, by the names that users call them. Both clients and the type generator follow it."""

from typing import NamedTuple

from pug_async.schema import Rpc, rpcs

_PROFILES = "/shared.profiles.v1.ProfilesService/"
_ACTIVITY = "/shared.activity.v1.ActivityService/"
_INSIGHTS = "/shared.insights.v1.InsightsService/"


class Read(NamedTuple):
    """A procedure, the field that may be given by position, and the field that is paged."""

    procedure: str
    positional: str = ""
    items: str = ""

    @property
    def rpc(self) -> Rpc:
        """Its message classes, which are built on first use."""
        return rpcs()[self.procedure]


READS = {
    "profiles.get": Read(_PROFILES + "Get", "id"),
    "profiles.get_by_external_id": Read(_PROFILES + "GetByExternalId", "external_id"),
    "profiles.list": Read(_PROFILES + "List", items="profiles"),
    "profiles.delete": Read(_PROFILES + "Delete", "id"),
    "profiles.delete_data_subject": Read(_PROFILES + "DeleteDataSubject", "external_id"),
    "profiles.get_deletion_request": Read(_PROFILES + "GetDeletionRequest", "request_id"),
    "activity.feed": Read(_ACTIVITY + "GetActivityFeed", "distinct_id", "events"),
    "activity.event_explorer": Read(_ACTIVITY + "GetEventExplorer", items="events"),
    "activity.heatmap": Read(_ACTIVITY + "GetActivityHeatmap", "distinct_id"),
    "activity.profile_sessions": Read(_ACTIVITY + "GetProfileSessions", "distinct_id", "sessions"),
    "activity.profile_stats": Read(_ACTIVITY + "GetProfileStats", "distinct_id"),
    "activity.filter_schema": Read(_ACTIVITY + "GetFilterSchema"),
    "activity.property_values": Read(_ACTIVITY + "GetPropertyValues", "property_key"),
    "insights.query": Read(_INSIGHTS + "Query"),
    "insights.segment_users": Read(_INSIGHTS + "SegmentUsers", items="distinct_ids"),
    "insights.filter_schema": Read(_INSIGHTS + "GetFilterSchema"),
    "insights.property_values": Read(_INSIGHTS + "GetPropertyValues", "property_key"),
}
