"""The files that one client holds, how full they are, and what it does when they fail."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from pug_async._support.log import Warnings
from pug_async.pipeline._lanes import LANES
from pug_async.pipeline._settings import Settings
from pug_async.pipeline.spool import _folder
from pug_async.pipeline.spool._batch import Batch
from pug_async.pipeline.spool._store import STORE_ERRORS, Store, StoredBatch, is_damage

MAX_MEMORY_BYTES = 32 * 1024 * 1024


class Shelf:
    """Keeps one store to write to, and any others until they are empty.

    The one to write to is a dead process's file if there is one, so restarts during an outage leave
    no trail of files. When the disk fails it is a store in memory.
    """

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.folder
        self._destination = settings.destination
        self._max_bytes = settings.max_spool_bytes
        self._dead_size = 0
        self.sizes: Counter[Store] = Counter()
        """The bytes of pending batches in each store."""
        self._warn = Warnings()
        self._troubled = False
        self.current: Store | None = None
        self.stores: list[Store] = []

    def writable(self) -> Store:
        """Return the store for new items. Never fails."""
        if self.current is None:
            self.current = (not self._troubled and self._new_file()) or self._in_memory()
        return self.current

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
            self.sizes[store] = sum(batch.size for batch in batches)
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

    def bound(self, store: Store) -> int:
        """Return the most bytes that a store may hold."""
        return self._max_bytes if store.path else min(self._max_bytes, MAX_MEMORY_BYTES)

    def overfull(self) -> set[Store]:
        """Return the stores from which something must go to make room in the current one.

        A file that was taken over brings its own allowance, or adopting it would cost events.
        """
        current = self.writable()
        alike = {store for store in self._in_use() if bool(store.path) == bool(current.path)}
        fits = sum(self.sizes[store] for store in alike) <= self.bound(current) * len(alike)
        return set() if fits else alike

    def trim_dead(self, store: Store, added: int = 0) -> None:
        """Remove the dead letters that no longer fit beside a store's batches."""
        self._dead_size += added
        if self.sizes[store] + self._dead_size > self.bound(store):
            with self.guard(store):
                store.trim_dead(self.bound(store) - self.sizes[store])
                self._dead_size = store.dead_size()

    def tidy(self) -> None:
        """Show that the files are claimed, and drop expired dead letters."""
        for store in self.stores:
            store.touch()
            with self.guard(store):
                store.trim_dead(self.bound(store) - self.sizes[store])
        self.scrub()

    def scrub(self) -> None:
        """Leave no trace in the files of what was erased from them."""
        self._retire_empty()
        for store in self.stores:
            with self.guard(store):
                dead_size = store.dead_size()
                if store is self.current:
                    self._dead_size = dead_size
                store.scrub(sync=bool(self.sizes[store] or dead_size))

    def sync(self) -> bool:
        """Return true once every store that has batches is on the disk itself."""
        for store in self._in_use():
            synced = False
            with self.guard(store):
                synced = store.is_durable and store.sync()
            if not synced:
                return False
        return True

    def recover(self, batches: Iterable[Batch]) -> None:
        """Move what is in memory, or in a file that was deleted under us, to a new file."""
        at_risk = [store for store in self.stores if not store.is_durable and not store.damaged]
        for store in at_risk:
            if store.path:
                self.failed(store, FileNotFoundError("its file was deleted"))
        if not at_risk or (target := self._new_file()) is None:
            return
        moving = [batch for batch in batches if batch.store in at_risk]
        try:
            for batch in moving:
                target.append(batch.run(batch.store.read(batch.lane.name, batch.key)))
                if batch.sealed:
                    target.seal(batch.lane.name, batch.key)
        except STORE_ERRORS:
            self._retire(target)
            return
        self.current, self._troubled = target, False
        for batch in moving:
            self.sizes[batch.store] -= batch.size
            self.sizes[target] += batch.size
            batch.store = target
        self._retire_empty()

    def close(self) -> None:
        """Let go of every file, and remove those with nothing in them. Memory is kept."""
        in_use = self._in_use()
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
        self.sizes = Counter({store: self.sizes[store] for store in self.stores})
        self.current, self._troubled = None, False

    def _new_file(self) -> Store | None:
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

    def _in_use(self) -> set[Store]:
        return {store for store, size in self.sizes.items() if size}

    def _retire_empty(self) -> None:
        for store in self.stores.copy():
            if store is not self.current and not self.sizes[store]:
                del self.sizes[store]
                self._retire(store)

    def _retire(self, store: Store) -> None:
        """Remove a store that has no batches left, once its dead letters are safe elsewhere."""
        with suppress(*STORE_ERRORS):
            if not store.damaged and (letters := store.dead_letters()):
                if not self.writable().is_durable or store is self.current:
                    return
                self.writable().replace("", (), dead=letters.values())
        self.stores.remove(store)
        store.destroy()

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
