"""Analytics from Temporal workflows, and workflows that erase a person and load history."""

from pug_async._support.extras import needs_extra

with needs_extra("temporal"):
    from pug_async.temporal._backfill import Backfill, BackfillProgress, BackfillWorkflow
    from pug_async.temporal._converter import PayloadError
    from pug_async.temporal._erasure import (
        Erasure,
        ErasureReceipt,
        ErasureRound,
        ErasureStatus,
        ErasureWorkflow,
    )
    from pug_async.temporal._plugin import PugPlugin, start_erasure
    from pug_async.temporal._tracking import identify, track

__all__ = [
    "Backfill",
    "BackfillProgress",
    "BackfillWorkflow",
    "Erasure",
    "ErasureReceipt",
    "ErasureRound",
    "ErasureStatus",
    "ErasureWorkflow",
    "PayloadError",
    "PugPlugin",
    "identify",
    "start_erasure",
    "track",
]
