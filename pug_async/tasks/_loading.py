"""Finding the app that a command line names."""

import sys
from importlib import import_module
from pathlib import Path

from pug_async.tasks._app import App


def load_app(reference: str) -> App:
    """Import ``MODULE:APP``, looking in the working directory first. ``:app`` may be left out.

    Raises ``ValueError`` if there is no such module or app, and whatever the import itself raises.
    """
    name, _, attribute = reference.partition(":")
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        raise ValueError("name the app as MODULE:APP, such as shop.tasks:app")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise ValueError(f"no module {name}: run this in its folder, or set PYTHONPATH") from None
    if not isinstance(app := getattr(module, attribute or "app", None), App):
        found = [f"{name}:{key}" for key, value in vars(module).items() if isinstance(value, App)]
        advice = f"try {found[0]}" if found else "add app = pug_async.tasks.App() to it"
        raise ValueError(f"{name} has no App named {attribute or 'app'}: {advice}")
    return app
