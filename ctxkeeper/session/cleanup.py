"""Deletes what a session without an id left in its Keeper, once the session is dropped.

A finaliser can run anywhere, such as on an event loop or inside the store's own lock, so it only queues
the name for a thread.
"""

import atexit
import logging
import os
import queue
import threading
import weakref
from functools import cache

from ctxkeeper.errors import StoreError
from ctxkeeper.keeper import Keeper

log = logging.getLogger("ctxkeeper")


def delete_when_dropped(owner: object, keeper: Keeper, name: str) -> None:
    _sweeper(os.getpid()).watch(owner, keeper, name)


class _Sweeper:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._keepers: dict[str, Keeper] = {}
        self._dropped: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=self._run, name="ctxkeeper-sessions", daemon=True).start()
        atexit.register(self._delete_all)

    def watch(self, owner: object, keeper: Keeper, name: str) -> None:
        self._keepers[name] = keeper
        weakref.finalize(owner, self._dropped.put, name)

    def _run(self) -> None:
        while True:
            self._delete(self._dropped.get())

    def _delete_all(self) -> None:
        if os.getpid() == self._pid:  # a forked child must leave its parent's sessions alone
            for name in list(self._keepers):
                self._delete(name)

    def _delete(self, name: str) -> None:
        try:
            if keeper := self._keepers.get(name):
                keeper.delete(name)
        except StoreError as error:
            log.warning("The dropped session %s is still in the store; prune it later. %s", name, error)
        self._keepers.pop(name, None)


_sweeper = cache(_Sweeper)  # one for each process, as a thread does not survive a fork
