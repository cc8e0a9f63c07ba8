"""Background work on one daemon thread, which a fork or the process's exit never catches mid-step."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakSet

log = logging.getLogger("ctxkeeper")

HEAD_START_SECONDS = 0.02  # for the turn that brought the work, so that they do not share the GIL
FORK_WAIT_SECONDS = 5.0
EXIT_WAIT_SECONDS = 10.0
_IDLE_SECONDS = 0.25
_LINGER_STEPS = 50

Job = Callable[[], bool]
"""Does one short step, and says whether more remain."""


class Worker:
    """Takes its jobs in turn, a step each. Its thread lasts only a second longer than its work."""

    def __init__(self) -> None:
        self._jobs: dict[Job, None] = {}
        self._is_running = False
        self._reset()
        _workers.add(self)

    def submit(self, job: Job) -> None:
        with self._lock:
            self._jobs[job] = None
            if not self._is_running and not _exiting.is_set():
                threading.Thread(target=self._run, name="ctxkeeper-index", daemon=True).start()
                self._is_running = True

    def cancel(self, job: Job) -> None:
        with self._lock:
            self._jobs.pop(job, None)

    @contextmanager
    def paused(self, timeout: float = -1) -> Iterator[bool]:
        """Holds off the next step. Gives False if the current one did not end in time."""
        stepping = self._stepping
        is_held = self._pause(timeout)
        try:
            yield is_held
        finally:
            if is_held:
                stepping.release()

    @contextmanager
    def step(self) -> Iterator[None]:
        """Gives work on another daemon thread the same protection as a job's step."""
        with self.paused():
            if _exiting.is_set():
                raise SystemExit  # ends that thread quietly
            yield

    def _pause(self, timeout: float) -> bool:
        # Locks are not fair. Waiting inside the turnstile stops a busy thread from going round again first.
        if not self._turnstile.acquire(timeout=timeout):
            return False
        try:
            return self._stepping.acquire(timeout=timeout)
        finally:
            self._turnstile.release()

    def _run(self) -> None:
        while True:
            # On a busy server the next job is near, and starting a thread for it would hold up its turn.
            for _ in range(_LINGER_STEPS):
                time.sleep(HEAD_START_SECONDS)
                if self._jobs or _exiting.is_set():
                    break
            with self._lock:
                if not self._jobs or _exiting.is_set():
                    self._is_running = False
                    return
            self._drain()

    def _drain(self) -> None:
        while True:
            with self.paused():
                with self._lock:
                    if not self._jobs or _exiting.is_set():
                        return
                    job = next(iter(self._jobs))
                    del self._jobs[job]
                try:
                    if job():
                        self.submit(job)
                except Exception as error:  # the other conversations' jobs must go on
                    log.warning("Background indexing failed with %s.", type(error).__name__)

    def _reset(self) -> None:
        self._lock, self._turnstile, self._stepping = threading.Lock(), threading.Lock(), threading.Lock()
        self._is_running = False


_workers: WeakSet[Worker] = WeakSet()
_exiting = threading.Event()
_paused_for_fork: list[Worker] = []


def _before_fork() -> None:
    """A child would inherit the locks of a native library in mid-call, with no thread to release them."""
    _paused_for_fork.extend([worker for worker in list(_workers) if worker._pause(FORK_WAIT_SECONDS)])


def _after_fork_in_parent() -> None:
    while _paused_for_fork:
        _paused_for_fork.pop()._stepping.release()


def _after_fork_in_child() -> None:
    _paused_for_fork.clear()
    for worker in _workers:
        worker._reset()


@atexit.register
def _stop() -> None:
    """Python ends a daemon thread by unwinding its stack, which aborts the process inside C++ code."""
    _exiting.set()
    deadline = time.monotonic() + EXIT_WAIT_SECONDS
    for worker in list(_workers):
        is_computing = True
        while is_computing and time.monotonic() < deadline:
            used = time.process_time()
            with worker.paused(_IDLE_SECONDS) as is_paused:
                # A step that is only waiting, as on a network, is safe to leave behind.
                is_computing = not is_paused and time.process_time() - used > _IDLE_SECONDS / 100


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
    )
