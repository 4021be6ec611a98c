"""Looking into spools from outside a client, and handing them on or removing them."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

from pug_async._support import sqlite
from pug_async.errors import SpoolError
from pug_async.pipeline._lanes import LANES
from pug_async.pipeline.spool import _folder
from pug_async.pipeline.spool._lock import Lock
from pug_async.pipeline.spool._store import FORMAT, STORE_ERRORS, Run, Store


@dataclass(frozen=True, slots=True)
class Summary:
    """What one spool holds. Times are nanoseconds since 1970."""

    destination: str
    pending: Counter[str]
    dead: int
    oldest: int | None


def people_in(store: Store) -> set[str]:
    """Return every id in a store's batches and dead letters."""
    found: set[str] = set()

    def add(name: str, body: bytes) -> None:
        lane = LANES[name]
        found.update(chain.from_iterable(map(lane.people, lane.items(body))))

    for letter in store.dead_letters().values():
        add(letter.lane, letter.body)
    for batch in store.batches():
        with suppress(*STORE_ERRORS):  # Its owner has just sent it.
            add(batch.lane, store.read(batch.lane, batch.key))
    return found - {""}


def queued_people(folder: Path | None, held: Iterable[Store]) -> set[str]:
    """Return every id in the stores that this client holds, and in the project's other spools."""
    found: set[str] = set()
    paths = set(_folder.spool_files(folder) if folder else ())
    for store in held:
        paths -= {store.path}
        with suppress(*STORE_ERRORS):
            found |= people_in(store)
    for path in paths:
        with suppress(SpoolError):
            found |= SpoolFile(path).people()
    return found


class SpoolFile:
    """One spool, which may have a live owner. Its methods raise ``SpoolError``."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.stem

    @classmethod
    def find_all(cls, root: Path) -> list["SpoolFile"]:
        """List every project's spools in a state folder."""
        folders = _folder.project_folders(root)
        return [cls(path) for folder in folders for path in _folder.spool_files(folder)]

    @staticmethod
    def find_damaged(root: Path) -> list[Path]:
        """List the files in a state folder that were set aside."""
        folders = _folder.project_folders(root)
        return [path for folder in folders for path in _folder.damaged_files(folder)]

    def is_in_use(self) -> bool:
        """Say whether a running client owns it."""
        if lock := Lock.acquire(self.path):
            lock.release()
        return lock is None

    def summary(self) -> Summary:
        """Count what it holds."""
        with self._open() as store:
            batches, letters = store.batches(), store.dead_letters().values()
            pending: Counter[str] = Counter()
            for batch in batches:
                pending[batch.lane] += batch.length
            times = [batch.queued_at for batch in batches] + [each.queued_at for each in letters]
            return Summary(store.destination(), pending, len(letters), min(times, default=None))

    def items(self, *, only_dead: bool) -> Iterator[tuple[Any, str | None]]:
        """Yield each ``Event`` and ``Identify``, with the refusal if it is a dead letter."""
        with self._open() as store:
            for letter in store.dead_letters().values():
                lane = LANES[letter.lane]
                yield lane.decode(lane.items(letter.body)[0]), letter.error
            for batch in () if only_dead else store.batches():
                lane = LANES[batch.lane]
                for item in lane.items(store.read(batch.lane, batch.key)):
                    yield lane.decode(item), None

    def people(self) -> set[str]:
        """Return every id that an item in it is about."""
        with self._open() as store:
            return people_in(store)

    def hand_over(self, folder: Path, destination: str) -> None:
        """Give a project's next client the dead letters, and the rest unless it has an owner."""
        with self._open() as store:
            if letters := store.dead_letters():
                revived, keys = _folder.create_store(folder, destination), count()
                try:
                    runs = [
                        Run(each.lane, each.queued_at + next(keys), 1, each.queued_at, each.body)
                        for each in letters.values()
                    ]
                    revived.replace("", (), runs)
                finally:
                    revived.close()
                store.remove_dead(letters)
            if self.path.parent != folder and (owned := _folder.claim(self.path)):
                store.disconnect()
                sqlite.make_private_folder(folder)
                with suppress(FileNotFoundError):
                    notes = self.path.with_name("erasures")
                    shutil.copytree(notes, folder / notes.name, dirs_exist_ok=True)
                owned.redirect(destination)
                owned.move(folder)

    def purge(self, *, only_dead: bool) -> None:
        """Erase the dead letters, or the whole file."""
        if only_dead:
            with self._open() as store:
                store.remove_dead(store.dead_letters())
                store.scrub()
        elif owned := _folder.claim(self.path):
            owned.destroy()
        elif self.path.exists():
            raise SpoolError(f"spool {self.id} is in use, or from a later release: it was kept")

    @contextmanager
    def _open(self) -> Iterator[Store]:
        store = Store(self.path)
        try:
            if store.version() > FORMAT:
                raise SpoolError(f"spool {self.id} is from a later release: upgrade pug-async")
            yield store
        except STORE_ERRORS as error:
            raise SpoolError(f"spool {self.id} cannot be read: {error}") from error
        finally:
            store.disconnect()
