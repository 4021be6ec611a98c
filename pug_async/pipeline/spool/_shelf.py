"""The files that one client holds, and what it does when they fail."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pug_async._support.log import Warnings
from pug_async.pipeline._lanes import LANES
from pug_async.pipeline.spool import _folder
from pug_async.pipeline.spool._store import STORE_ERRORS, Store, StoredBatch, is_damage


class Shelf:
    """Keeps one store to write to, and any others until they are empty.

    The one to write to is a dead process's file if there is one, so restarts during an outage leave
    no trail of files. When the disk fails it is a store in memory.
    """

    def __init__(self, folder: Path | None, destination: str) -> None:
        self._folder = folder
        self._destination = destination
        self._warn = Warnings()
        self._troubled = False
        self.current: Store | None = None
        self.stores: list[Store] = []

    def writable(self) -> Store:
        """Return the store for new items. Never fails."""
        if self.current is None:
            self.current = (not self._troubled and self.new_file()) or self._in_memory()
        return self.current

    def new_file(self) -> Store | None:
        """Make another file, if the disk allows."""
        if self._folder is None:
            return None
        try:
            store = _folder.create_store(self._folder, self._destination)
        except STORE_ERRORS as error:
            self._trouble(error)
            return None
        self.stores.append(store)
        return store

    def recovered(self, store: Store) -> None:
        """Write to this file from now on."""
        self.current, self._troubled = store, False

    def adopt(self) -> Iterator[tuple[Store, list[StoredBatch]]]:
        """Take over the spools of dead processes, and yield what they hold."""
        for store in _folder.claim_orphans(self._folder) if self._folder else ():
            try:
                batches = [batch for batch in store.batches() if batch.lane in LANES]
            except STORE_ERRORS as error:
                if is_damage(error):
                    self.failed(store, error)
                store.close()
                continue
            self.stores.append(store)
            if self.current is None and not self._troubled:
                self.current = store
            yield store, batches

    @contextmanager
    def guard(self, store: Store) -> Iterator[None]:
        """Absorb a store's failure in the block, and write elsewhere from then on."""
        try:
            yield
        except STORE_ERRORS as error:
            self.failed(store, error)

    def failed(self, store: Store, error: BaseException) -> None:
        """Note that a store let us down."""
        if store.path is None and not is_damage(error):
            raise error  # There is nothing to fall back on.
        if store is self.current:
            self.current = None
        if is_damage(error):
            store.damaged = True
            advice = "What can be read is sent, and the file is set aside as .damaged"
            self._warn("The spool %s is damaged. %s.", str(store.path), advice)
        else:
            self._trouble(error)

    def retire(self, store: Store) -> None:
        """Remove a store that has no batches left, once its dead letters are safe elsewhere."""
        with suppress(*STORE_ERRORS):
            if not store.damaged and (letters := store.dead_letters()):
                if not self.writable().is_durable or store is self.current:
                    return
                self.writable().replace("", (), dead=letters.values())
        self.stores.remove(store)
        store.destroy()

    def close(self, in_use: set[Store]) -> None:
        """Let go of every file, and remove those with nothing in them. Memory is kept."""
        for store in [store for store in self.stores if store.path]:
            self.stores.remove(store)
            wanted = store in in_use
            with suppress(*STORE_ERRORS):
                wanted = wanted or store.dead_size() > 0
            if wanted:
                store.close()
            else:
                store.destroy()
        for store in [store for store in self.stores if store not in in_use]:
            self.stores.remove(store)
            store.close()
        self.current, self._troubled = None, False

    def _in_memory(self) -> Store:
        if not (found := [store for store in self.stores if store.path is None]):
            found.append(Store.create(None, self._destination))
            self.stores += found
        return found[0]

    def _trouble(self, error: BaseException) -> None:
        if not self._troubled:
            self._warn(
                "The spool in %s is unusable (%s). Until it works again, events wait in memory and"
                " would not survive a crash. Free some space, or set PUG_SPOOL_DIR to a writable"
                " folder.",
                str(self._folder),
                getattr(error, "strerror", None) or str(error),
            )
        self._troubled = True
