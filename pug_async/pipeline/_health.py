"""One line in the log when delivery stops, and one when it resumes."""

from pug_async._support.log import logger
from pug_async.errors import PugError
from pug_async.pipeline._lanes import Lane
from pug_async.pipeline._ledger import Ledger
from pug_async.pipeline._reports import Reason, Reporter
from pug_async.pipeline._settings import Settings


class Health:
    """Shared by both queues, so that one cause is told once."""

    def __init__(self, settings: Settings, ledger: Ledger, reporter: Reporter) -> None:
        self._destination = settings.destination
        self._logs_pauses = settings.logs_pauses
        self._paused = ledger.paused
        self._reporter = reporter
        self._down: set[Lane] = set()

    def failing(self, lane: Lane, error: PugError) -> None:
        """An attempt failed, and a later one may not."""
        if not self._down:
            logger.warning(
                "Cannot deliver to %s (%s). Events are kept and retried.", self._destination, error
            )
        self._down.add(lane)

    def paused(self, lane: Lane, error: PugError) -> None:
        """An attempt failed, and so will the next until somebody mends the set-up."""
        if not self._paused:
            if self._logs_pauses:
                logger.error(
                    "Delivery to %s is paused (%s). Check the key and the address. Events are kept,"
                    " and tried again about once a minute.",
                    self._destination,
                    error,
                )
            self._reporter.report(lane, Reason.PAUSED, error, 0)
        self._down.add(lane)
        self._paused.add(lane)

    def working(self, lane: Lane) -> None:
        """The server answered for an item."""
        if self._down == {lane}:
            logger.warning("Delivery to %s has resumed.", self._destination)
        self._down.discard(lane)
        self._paused.discard(lane)
