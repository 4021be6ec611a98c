"""The reads without ``await``: each async method, run on the client's own loop."""

from collections.abc import Callable, Coroutine, Generator
from functools import wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, TypeVar

from pug_async.reads._listing import Listing
from pug_async.reads._pages import Pages
from pug_async.reads._reader import Reader

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Reads:
    """A group of async reads."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader


class BlockingReads:
    """A group of reads whose methods are made from those of ``_of``."""

    _of: ClassVar[type[Reads]]

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._async = self._of(reader)

    def _run(self, coroutine: Coroutine[Any, Any, _T]) -> _T:
        try:
            self._reader.transport()  # A client that cannot read must start nothing.
            self._reader.pipeline.start()  # It keeps the loop, and the connections, until close.
        except BaseException:
            coroutine.close()
            raise
        return self._reader.pipeline.own_thread.call(coroutine)

    def _walk(self, pages: Pages) -> Generator[Any, None, None]:
        try:
            while (page := self._run(pages.next())) is not None:
                yield from page
        finally:
            # Not waited for: the garbage collector may bring us here, on any thread or at exit.
            if (thread := self._reader.pipeline.own_thread).loop:
                thread.submit(pages.close())


def blocking(
    method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate[Any, _P], _T]:
    """Return a method that blocks until the async one has returned."""

    @wraps(method)
    def call(self: BlockingReads, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return self._run(method(self._async, *args, **kwargs))

    return call


def iterating(
    method: Callable[Concatenate[Any, _P], Listing[_T]],
) -> Callable[Concatenate[Any, _P], Generator[_T, None, None]]:
    """Return a method for ``for``, which crosses to the loop once a page and not once an item."""

    @wraps(method)
    def call(
        self: BlockingReads, /, *args: _P.args, **kwargs: _P.kwargs
    ) -> Generator[_T, None, None]:
        return self._walk(method(self._async, *args, **kwargs)._pages)

    return call
