"""The one path that every event takes: intake, packer, spool, sender, sink."""

from pug_async.pipeline._lanes import EVENTS, IDENTIFIES, LANES, Lane
from pug_async.pipeline._ledger import FlushResult, Stats
from pug_async.pipeline._pipeline import Pipeline
from pug_async.pipeline._process import process
from pug_async.pipeline._pug_sink import PugSink
from pug_async.pipeline._reports import OnError, Reason, Undelivered
from pug_async.pipeline._settings import Settings
from pug_async.pipeline._sink import Fault, Outcome, Sink

__all__ = [
    "EVENTS",
    "IDENTIFIES",
    "LANES",
    "Fault",
    "FlushResult",
    "Lane",
    "OnError",
    "Outcome",
    "Pipeline",
    "PugSink",
    "Reason",
    "Settings",
    "Sink",
    "Stats",
    "Undelivered",
    "process",
]
