"""What belongs to the code that is running now: its user, and work for after its response."""

from pug_async.scope._block import context
from pug_async.scope._context import Scope, current_scope, use_scope

__all__ = ["Scope", "context", "current_scope", "use_scope"]
