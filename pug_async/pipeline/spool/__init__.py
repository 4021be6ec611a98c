"""Where packed items wait: one private SQLite file per client, in one folder per project."""

from pug_async.pipeline.spool._batch import Batch
from pug_async.pipeline.spool._erasures import Erasures
from pug_async.pipeline.spool._folder import project_folder, remove_forgotten
from pug_async.pipeline.spool._inspect import SpoolFile, queued_people
from pug_async.pipeline.spool._spool import Spool

__all__ = [
    "Batch",
    "Erasures",
    "Spool",
    "SpoolFile",
    "project_folder",
    "queued_people",
    "remove_forgotten",
]
