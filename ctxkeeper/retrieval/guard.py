"""Keeps a fork, or the process's exit, from catching a thread of ours inside a native library."""

import atexit
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakSet

FORK_WAIT_SECONDS = 5.0
EXIT_WAIT_SECONDS = 10.0
_IDLE_SECONDS = 0.25

exiting = threading.Event()


class Guard:
    """One thread holds it at a time. A fork or an exit waits until none does."""

    def __init__(self) -> None:
        self._reset()
        _guards.add(self)

    @contextmanager
    def held(self, timeout: float = -1) -> Iterator[bool]:
        """Gives False if its holder did not let go in time."""
        holding = self._holding
        is_held = self._acquire(timeout)
        try:
            yield is_held
        finally:
            if is_held:
                holding.release()

    def _acquire(self, timeout: float) -> bool:
        # Locks are not fair. Waiting inside the turnstile stops a busy thread from going round again first.
        if not self._turnstile.acquire(timeout=timeout):
            return False
        try:
            return self._holding.acquire(timeout=timeout)
        finally:
            self._turnstile.release()

    def _reset(self) -> None:
        """Also runs in a forked child, which has the parent's locks but none of its threads."""
        self._turnstile, self._holding = threading.Lock(), threading.Lock()


_guards: WeakSet[Guard] = WeakSet()
_held_for_fork: list[Guard] = []


def _before_fork() -> None:
    _held_for_fork.extend([guard for guard in list(_guards) if guard._acquire(FORK_WAIT_SECONDS)])


def _after_fork_in_parent() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._holding.release()


def _after_fork_in_child() -> None:
    _held_for_fork.clear()
    for guard in _guards:
        guard._reset()


@atexit.register
def _before_exit() -> None:
    """Python ends a daemon thread by unwinding its stack, which aborts the process inside C++ code."""
    exiting.set()
    deadline = time.monotonic() + EXIT_WAIT_SECONDS
    for guard in list(_guards):
        is_computing = True
        while is_computing and time.monotonic() < deadline:
            used = time.process_time()
            with guard.held(_IDLE_SECONDS) as is_held:
                # A holder that is only waiting, as on a network, is safe to leave behind.
                is_computing = not is_held and time.process_time() - used > _IDLE_SECONDS / 100


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
    )
