"""What a read with many results returns: something to loop over, and perhaps to await."""

import weakref
from collections.abc import AsyncGenerator, Awaitable, Coroutine, Generator
from functools import cached_property
from typing import Any, Generic, TypeVar

from pug_async.reads._pages import Pages

_Item = TypeVar("_Item")
_Reply = TypeVar("_Reply")


class Listing(Generic[_Item]):
    """Items for one ``async for``, fetched as the loop needs them.

    Leaving the loop frees the connection, even while a variable still holds this object.
    """

    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self._items: AsyncGenerator[_Item, None] | None = None
        self._lent: weakref.ref[AsyncGenerator[_Item, None]] | None = None

    def __aiter__(self) -> AsyncGenerator[_Item, None]:
        # The loop holds the only reference, so asyncio closes the generator when the loop ends.
        items, self._items = self._unread(), None
        self._lent = weakref.ref(items)
        return items

    def __anext__(self) -> Awaitable[_Item]:
        return anext(self._unread())

    async def aclose(self) -> None:
        """Stop, and free the connection before returning."""
        if items := self._items or (self._lent and self._lent()):
            await items.aclose()
        await self._pages.close()

    def _unread(self) -> AsyncGenerator[_Item, None]:
        if self._lent:
            raise RuntimeError("these results were already looped over: make the call again")
        if self._pages.abandoned:  # The generator is over, and would seem to have ended well.
            raise RuntimeError("these results were cut short: make the call again")
        self._items = self._items or _flatten(self._pages)
        return self._items


class Paged(Listing[_Item], Coroutine[Any, Any, _Reply], Generic[_Item, _Reply]):
    """Await it for one page's reply, or use ``async for`` to walk the items of every page."""

    @cached_property
    def _call(self) -> Coroutine[Any, Any, _Reply]:
        return self._pages.reply()

    def __await__(self) -> Generator[Any, None, _Reply]:
        return self._call.__await__()

    def send(self, value: Any, /) -> Any:
        """Act as a coroutine, which ``create_task`` and ``asyncio.run`` require."""
        return self._call.send(value)

    def throw(self, *error: Any) -> Any:
        """Act as a coroutine."""
        return self._call.throw(*error)

    def close(self) -> None:
        """Act as a coroutine."""
        self._call.close()


async def _flatten(pages: Pages) -> AsyncGenerator[Any, None]:
    try:
        while (page := await pages.next()) is not None:
            for item in page:
                yield item
    except BaseException:
        pages.abandoned = True
        raise
    finally:
        await pages.close()
