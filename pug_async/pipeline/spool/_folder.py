"""The state folder: naming spools, claiming those whose owner is gone, removing forgotten ones.

<state folder>/spool-<hash of destination and key>/<random>.db
"""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pug_async._support import sqlite
from pug_async._support.log import Warnings, logger
from pug_async.pipeline.spool._lock import Lock
from pug_async.pipeline.spool._store import FORMAT, Store

UNCLAIMED_LIFE = 30 * 86_400
_HEX = "[0-9a-f]" * 16
_warn = Warnings()


def project_folder(root: Path, destination: str, secret: str) -> Path:
    """Return the folder that only clients with this destination and key look in."""
    digest = hashlib.sha256(f"{destination}\n{secret}".encode()).hexdigest()
    return root / f"spool-{digest[:32]}"


def project_folders(root: Path) -> list[Path]:
    """List every project's folder."""
    return _listing(root, f"spool-{_HEX}{_HEX}")


def spool_files(folder: Path) -> list[Path]:
    """List a project's spools, owned or not."""
    return _listing(folder, f"{_HEX}.db")


def damaged_files(folder: Path) -> list[Path]:
    """List what is left of a project's spools that were set aside."""
    return _listing(folder, f"{_HEX}.db.damaged*")


def _listing(folder: Path, pattern: str) -> list[Path]:
    try:
        return sorted(folder.glob(pattern))
    except OSError:  # Whoever tries to write there says so.
        return []


def create_store(folder: Path, destination: str) -> Store:
    """Make a new spool that this client owns."""
    sqlite.make_private_folder(folder)
    folder.chmod(0o700)  # Fails in a folder that somebody else prepared for us.
    return Store.create(folder / f"{os.urandom(8).hex()}.db", destination)


def claim(path: Path) -> Store | None:
    """Take a spool over, unless it is owned, gone, or from a later release."""
    if (lock := Lock.acquire(path)) is None:
        return None
    try:
        version, empty = sqlite.format_version(path), not path.stat().st_size
    except OSError as error:
        lock.release(remove=isinstance(error, FileNotFoundError))
        return None
    if version > FORMAT:
        _warn("The spool %s is from a later release, and was left as it is.", str(path))
        lock.release()
        return None
    store = Store(path, lock)
    if empty:  # Its owner died while making it.
        store.destroy()
        return None
    return store


def claim_orphans(folder: Path) -> Iterator[Store]:
    """Take over each of a project's spools that has no live owner."""
    for path in spool_files(folder):
        with suppress(OSError):
            if store := claim(path):
                yield store


def remove_forgotten(root: Path) -> None:
    """Remove what no client has claimed for a long time, in any project: it is personal data."""
    for folder in project_folders(root):
        with suppress(OSError):
            for path in filter(_is_old, spool_files(folder)):
                if store := claim(path):
                    store.destroy()
                    logger.warning("Removed the spool %s: unclaimed for 30 days.", path)
            for path in filter(_is_old, damaged_files(folder)):
                path.unlink()
                logger.warning("Removed the damaged spool %s after 30 days.", path)
            for path in filter(_is_old, folder.glob("erasures/*")):
                path.unlink()


def _is_old(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > UNCLAIMED_LIFE
