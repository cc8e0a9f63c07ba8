"""Background work on one daemon thread."""

import logging
import threading
import time
from collections.abc import Callable

from ctxkeeper.retrieval.guard import Guard, exiting

log = logging.getLogger("ctxkeeper")

HEAD_START_SECONDS = 0.02  # for the turn that brought the work, so that they do not share the GIL
_LINGER_STEPS = 50

Job = Callable[[], bool]
"""Does one short step, and says whether more remain."""


class Worker(Guard):
    """Takes its jobs in turn, a step each. Whoever holds it holds off the next step.

    Its thread lasts only a second longer than its work.
    """

    def __init__(self) -> None:
        self._jobs: dict[Job, None] = {}
        self._current: Job | None = None
        self._is_running = False
        super().__init__()

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs or self._current)

    def has(self, job: Job) -> bool:
        return job in self._jobs or job == self._current

    def submit(self, job: Job) -> None:
        with self._lock:
            self._jobs[job] = None
            if not self._is_running and not exiting.is_set():
                threading.Thread(target=self._run, name="ctxkeeper-index", daemon=True).start()
                self._is_running = True

    def cancel(self, job: Job) -> None:
        with self._lock:
            self._jobs.pop(job, None)

    def _run(self) -> None:
        while True:
            # On a busy server the next job is near, and starting a thread for it would hold up its turn.
            for _ in range(_LINGER_STEPS):
                time.sleep(HEAD_START_SECONDS)
                if self._jobs or exiting.is_set():
                    break
            with self._lock:
                if not self._jobs or exiting.is_set():
                    self._is_running = False
                    return
            self._drain()

    def _drain(self) -> None:
        while True:
            with self.held():
                with self._lock:
                    if not self._jobs or exiting.is_set():
                        return
                    self._current = job = next(iter(self._jobs))
                    del self._jobs[job]
                try:
                    if job():
                        self.submit(job)
                except Exception as error:  # the other conversations' jobs must go on
                    log.warning("Background indexing failed with %s.", type(error).__name__)
                self._current = None

    def _reset(self) -> None:
        super()._reset()
        self._current = None
        self._lock = threading.Lock()
        self._is_running = False
