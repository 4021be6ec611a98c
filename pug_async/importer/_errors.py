"""What stops an import, and what costs one row."""

from pug_async.errors import PugError


class BadImportError(PugError, ValueError):
    """The file or the options must change: trying again cannot help.

    The message names the cause and the flag that settles it. A flag ``--date-order`` is the option
    ``date_order`` in Python. It may name columns and lines, and never holds a row's values.
    """


class BadRowError(Exception):
    """One row cannot be sent. The message goes to the rejects file."""


class AmbiguousError(BadRowError):
    """A value has two readings. Met in the survey, it stops the import."""
