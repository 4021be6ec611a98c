"""What belongs to the code that is running now: its user, and work for after its response."""

from pug_async.scope._block import context
from pug_async.scope._context import NO_FRAME, Scope, current_frame, current_scope, use_scope
from pug_async.scope._jobs import JobDroppedError, JobRunner
from pug_async.scope._later import later, serving
from pug_async.scope._request import RequestScope, set_user

__all__ = [
    "NO_FRAME",
    "JobDroppedError",
    "JobRunner",
    "RequestScope",
    "Scope",
    "context",
    "current_frame",
    "current_scope",
    "later",
    "serving",
    "set_user",
    "use_scope",
]
