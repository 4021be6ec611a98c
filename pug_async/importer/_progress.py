"""What a caller sees of a running import, and how it slows one down."""

from dataclasses import dataclass, field
from typing import Any

from pug_async.importer._errors import BadImportError


@dataclass(frozen=True, slots=True)
class Progress:
    """Where one file's import stands. The counts include those of a resumed position.

    Attributes:
        file: The file, as it was given.
        phase: ``checking``, ``sending`` or ``done``.
        fraction: How much of this phase is over, from 0 to 1.
        total: The file's rows, or 0 while it is checked.
        sent: Rows that Pug, or the client's broker, has accepted.
        rejected: Rows that were bad, or that Pug refused.
        skipped: Rows that were good, and left out.
        skips: Those, by reason: ``already_sent``, ``overlap`` (identical to a row of another file),
            ``repeated`` (in a vendor's export) or ``before_send``.
        rejects: The path of the rejects file, once there is a rejected row.
        notes: What reaches Pug otherwise than the file has it, such as a renamed kind.
        position: JSON data to pass as ``resume``. It holds nothing from the file's rows.
    """

    file: str
    phase: str
    fraction: float = 0.0
    total: int = 0
    sent: int = 0
    rejected: int = 0
    skipped: int = 0
    skips: dict[str, int] = field(default_factory=dict)
    rejects: str | None = None
    notes: tuple[str, ...] = ()
    position: dict[str, Any] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        """How many rows are settled."""
        return self.sent + self.rejected + self.skipped


class Throttle:
    """A limit in rows a second, which any thread may change while an import runs."""

    def __init__(self, rate: float | None = None) -> None:
        self.rate = rate

    @property
    def rate(self) -> float | None:
        """``None`` is no limit, and 0 is a pause. A negative one raises ``BadImportError``."""
        return self._rate

    @rate.setter
    def rate(self, rate: float | None) -> None:
        if rate is not None and not (isinstance(rate, int | float) and rate >= 0):
            raise BadImportError("the rate must be a number of rows a second, 0 or more")
        self._rate = rate
