"""Reading from Pug, and erasing people: ``pug.profiles``, ``pug.activity`` and ``pug.insights``."""

from pug_async.reads._activity import Activity, SyncActivity
from pug_async.reads._insights import Insights, SyncInsights
from pug_async.reads._listing import Listing, Paged
from pug_async.reads._profiles import Profiles, SyncProfiles
from pug_async.reads._reader import Reader
from pug_async.reads._results import to_dict

__all__ = [
    "Activity",
    "Insights",
    "Listing",
    "Paged",
    "Profiles",
    "Reader",
    "SyncActivity",
    "SyncInsights",
    "SyncProfiles",
    "to_dict",
]
