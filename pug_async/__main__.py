"""``python -m pug_async``."""

import sys

from pug_async.cli import main

sys.exit(main())
