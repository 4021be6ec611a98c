"""The one way in which a handler says no."""

from pug_async.errors import PugError


class RefusalError(PugError):
    """Answered as ``{"error": message}`` with this HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
