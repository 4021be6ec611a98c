"""The library's logger. Setting up handlers and levels is left to the application."""

import logging
import time

logger = logging.getLogger("pug_async")

_REPEAT_AFTER = 3600.0
_MOST_PER_PERIOD = 200


class Warnings:
    """Logs each distinct warning once an hour, however many events cause it."""

    def __init__(self) -> None:
        self._said: set[tuple[object, ...]] = set()
        self._since = time.monotonic()

    def __call__(self, template: str, *args: str | int) -> None:
        """Log the warning unless it was logged lately."""
        if (now := time.monotonic()) - self._since > _REPEAT_AFTER:
            self._said, self._since = set(), now
        warning = (template, *args)
        if len(self._said) >= _MOST_PER_PERIOD:
            warning = (template,)  # Endless distinct keys must neither flood the log nor mute it.
        if warning not in self._said:
            self._said.add(warning)
            logger.warning(template, *args)
