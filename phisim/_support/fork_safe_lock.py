"""A lock that survives a fork."""

import os
import threading


def fork_safe_lock() -> "threading.RLock":
    """A fork waits for it, so that no child inherits what another thread had half changed."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        afresh = lock._at_fork_reinit  # type: ignore[attr-defined]
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=afresh
        )
    return lock
