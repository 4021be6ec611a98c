"""A one-line hint in place of the traceback that a missing extra would give."""

from collections.abc import Iterator
from contextlib import contextmanager

from pug_async.errors import MissingExtraError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of packages that come with ``extra``."""
    try:
        yield
    except ModuleNotFoundError as error:
        hint = f'{error.name} is not installed. Run: pip install "pug-async[{extra}]"'
        raise MissingExtraError(hint, name=error.name) from None
