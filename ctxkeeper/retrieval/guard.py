"""Keeps a fork, or the process's exit, from catching a thread inside a native library."""

import atexit
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakSet

from ctxkeeper.errors import CtxKeeperError

FORK_WAIT_SECONDS = 5.0
EXIT_WAIT_SECONDS = 10.0
_IDLE_SECONDS = 0.25
_POLLS = 10

exiting = threading.Event()
_native_calls: set[object] = set()


@contextmanager
def native_call() -> Iterator[None]:
    """An exit waits for it. A server's request threads are daemons too, and may be in mid-turn."""
    _native_calls.add(call := object())
    try:
        if exiting.is_set() and threading.current_thread() is not threading.main_thread():
            raise CtxKeeperError("the process is exiting.")
        yield
    finally:
        _native_calls.discard(call)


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
    """A child would inherit the locks of a native library in mid-call, with no thread to release them."""
    _held_for_fork.extend([guard for guard in list(_guards) if guard._acquire(FORK_WAIT_SECONDS)])


def _after_fork_in_parent() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._holding.release()


def _after_fork_in_child() -> None:
    _held_for_fork.clear()
    _native_calls.clear()
    for guard in _guards:
        guard._reset()


@atexit.register
def _before_exit() -> None:
    """Python ends a daemon thread by unwinding its stack, which aborts the process inside C++ code."""
    exiting.set()
    deadline = time.monotonic() + EXIT_WAIT_SECONDS
    while time.monotonic() < deadline:
        used = time.process_time()
        for _ in range(_POLLS):
            if not (_native_calls or any(guard._holding.locked() for guard in list(_guards))):
                return
            time.sleep(_IDLE_SECONDS / _POLLS)
        if time.process_time() - used < _IDLE_SECONDS / 50:
            return  # a thread that is only waiting, as on a network, is safe to leave behind


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
    )
