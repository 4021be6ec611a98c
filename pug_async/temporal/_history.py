"""When a long workflow starts a new run."""

from temporalio import workflow

_MOST_EVENTS = 500
"""Running workflows depend on this number: changing it needs ``workflow.patched``."""


def history_is_long() -> bool:
    """Say whether it is time to continue as new."""
    info = workflow.info()
    return info.is_continue_as_new_suggested() or info.get_current_history_length() > _MOST_EVENTS
