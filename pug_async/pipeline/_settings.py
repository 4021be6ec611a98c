"""What a pipeline is told once, when it is built."""

from dataclasses import dataclass, field
from pathlib import Path

from pug_async._support.backoff import Backoff


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """Limits and timings. The first group are the client's options, already checked."""

    folder: Path | None = None
    """The folder of one project's spools, or ``None`` to keep everything in memory."""
    destination: str = ""
    """Where events go, without credentials, for people who inspect the spool."""
    max_spool_bytes: int = 256 * 1024 * 1024
    max_batch_size: int = 1000
    max_wait: float = 1.0
    max_queue_size: int = 10_000
    max_in_flight: int = 1
    close_timeout: float = 5.0
    kept_elsewhere: bool = False
    """What is pending at close is still in a broker or a file, so there is nothing to warn of."""
    logs_pauses: bool = True
    """False if the owner raises at a wrong set-up, since the log's line promises more attempts."""

    backoff: Backoff = field(default_factory=Backoff)
    longest_retry_after: float = 300.0
    paused_retry: float = 60.0
    """How often a paused queue tries again."""
    pack_delay: float = 0.04
    """How long calls gather in memory before they are packed and spooled."""
    upkeep_interval: float = 10.0
    """How often we look for dead processes' spools, erasures and a disk that works again."""
    flush_patience: float = 60.0
    """How long a ``flush`` with no timeout waits while nothing gets through."""
