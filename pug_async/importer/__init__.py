"""Sending files of events or people to Pug, once. Needs the ``import`` extra.

Each file is read twice. The survey learns its columns and stops at anything ambiguous. Only then
are its rows turned into events and sent, one batch at a time, with a checkpoint after each.
"""

from pug_async.importer._errors import BadImportError
from pug_async.importer._import import import_file, import_files
from pug_async.importer._options import Options
from pug_async.importer._plan import Column
from pug_async.importer._preview import Preview, preview_file
from pug_async.importer._progress import Progress, Throttle

__all__ = [
    "BadImportError",
    "Column",
    "Options",
    "Preview",
    "Progress",
    "Throttle",
    "import_file",
    "import_files",
    "preview_file",
]
