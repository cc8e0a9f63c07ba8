"""Lets a turn do one piece of native work on a second core, while it carries on in Python."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from ctxkeeper.retrieval.guard import Guard, exiting

T = TypeVar("T")


class Sideline(Guard):
    """One piece at a time, and no queue: on a busy server, each turn does its own work."""

    def start(self, work: Callable[[], T]) -> Future[T] | None:
        """None if the work was not begun."""
        if exiting.is_set() or not self._acquire(timeout=0):
            return None
        future: Future[T] = Future()
        try:
            threading.Thread(
                target=self._run, args=(work, future), name="ctxkeeper-query", daemon=True
            ).start()
        except RuntimeError:  # the process may have no more threads
            self._holding.release()
            return None
        return future

    def _run(self, work: Callable[[], T], future: Future[T]) -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
        finally:
            self._holding.release()
