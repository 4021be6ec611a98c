"""The reads without ``await``: each async method, run on the client's own loop."""

import asyncio
import sys
from collections.abc import Callable, Coroutine, Generator
from functools import wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, TypeVar

from pug_async._support.threads import check_threads_run, running_loop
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
            check_threads_run()
            self._reader.transport()  # A client that cannot read must start nothing.
            loop = self._session_loop
            if loop and (loop is running_loop() or not loop.is_running()):
                raise RuntimeError(
                    "a blocking read needs the session's loop to be running in another thread:"
                    " use Client, or leave session out"
                )
            self._reader.pipeline.start()  # It keeps the loop, and the connections, until close.
        except BaseException:
            coroutine.close()
            raise
        return self._reader.pipeline.own_thread.call(_on(loop, coroutine) if loop else coroutine)

    @property
    def _session_loop(self) -> asyncio.AbstractEventLoop | None:
        """The loop of the user's own session, which works on no other."""
        return self._reader.pipeline.pinned_loop

    def _walk(self, pages: Pages) -> Generator[Any, None, None]:
        try:
            while (page := self._run(pages.next())) is not None:
                yield from page
        finally:
            # Not waited for: the garbage collector may bring us here, on any thread or at exit.
            loop, thread = self._session_loop, self._reader.pipeline.own_thread
            if loop and loop.is_running():
                asyncio.run_coroutine_threadsafe(pages.close(), loop)
            elif thread.loop and not loop and not sys.is_finalizing():
                thread.submit(pages.close())


async def _on(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, _T]) -> _T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))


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
