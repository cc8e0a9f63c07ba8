"""Recognises a resent history, and keeps recent branches in bounded memory.

This is only a cache. Whatever it evicts is rebuilt from the request and the store.
"""

import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from ctxkeeper.history.branch import Branch, Scope
from ctxkeeper.history.reader import Items
from ctxkeeper.store.base import Opened

REWIND = 6  # a branch follows an edit this far back from its end; a deeper one starts a new branch
PATIENCE_SECONDS = 0.5
SMALL_TOKENS = 2_000
MAX_SMALL_BRANCHES = 256
MAX_SMALL_BYTES = 32 * 2**20
MAX_LARGE_BYTES = 512 * 2**20
_MAX_LOOKALIKES = 8

_instances: "weakref.WeakSet[Branches]" = weakref.WeakSet()


class _Pool:
    """Branches in order of use, within a size."""

    def __init__(self, max_bytes: int, max_branches: float = float("inf")) -> None:
        self._sizes: OrderedDict[Branch, int] = OrderedDict()
        self._bytes = 0
        self._max_bytes, self._max_branches = max_bytes, max_branches

    def add(self, branch: Branch) -> None:
        self._sizes[branch] = size = branch.size
        self._bytes += size

    def remove(self, branch: Branch) -> None:
        self._bytes -= self._sizes.pop(branch, 0)

    def surplus(self) -> Branch | None:
        is_over = self._bytes > self._max_bytes or len(self._sizes) > self._max_branches
        return next(iter(self._sizes)) if is_over and len(self._sizes) > 1 else None


class Branches:
    def __init__(self) -> None:
        self._reset()
        _instances.add(self)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        # Short chats and one-shot requests are cheap to rebuild, and must not crowd out long conversations.
        self._small = _Pool(MAX_SMALL_BYTES, MAX_SMALL_BRANCHES)
        self._large = _Pool(MAX_LARGE_BYTES)
        self._by_key: dict[Hashable, dict[tuple[Branch, int], None]] = {}
        self._keys: dict[Branch, list[tuple[Hashable, int]]] = {}
        self._by_name: dict[str, dict[Branch, None]] = {}

    @contextmanager
    def checkout(
        self, scope: Scope, opened: Opened, items: Items, restore: Callable[[Branch], None]
    ) -> Iterator[Branch]:
        """The locked branch that holds this history. `restore` gives a new one the messages that the app trimmed."""
        branch = self._extended(scope, opened, items)
        if branch is None:
            branch = Branch(scope, opened)
            restore(branch)
            branch.follow(items, len(branch.items), 0)
            branch.lock.acquire()
            self._file(branch, is_new=True)
        try:
            yield branch
        finally:
            self._file(branch, is_new=False)
            branch.lock.release()

    def of(self, name: str) -> list[Branch]:
        """A named conversation's branches, the latest last."""
        with self._lock:
            return list(self._by_name.get(name, ()))

    def drop(self, name: str, *, unless_token: str | None = None) -> None:
        with self._lock:
            for branch in list(self._by_name.get(name, ())):
                if branch.opened.token != unless_token:
                    self._unfile(branch)
                    branch.close()

    def drop_idle(self, seconds: float) -> None:
        with self._lock:
            for branch in list(self._keys):
                if time.monotonic() - branch.used >= seconds:
                    self._unfile(branch)
                    branch.close()

    def _extended(self, scope: Scope, opened: Opened, items: Items) -> Branch | None:
        tried: set[tuple[Branch, int]] = set()
        for index in reversed(range(items.opening, len(items) if self._keys else 0)):
            at = index - items.opening
            key = _key(scope, items.copy(items.opening)[1], at, items.copy(index)[1])
            with self._lock:
                found = [(branch, position - at) for branch, position in reversed(self._by_key.get(key, {}))]
            for branch, offset in sorted(found, key=lambda pair: pair[1] != pair[0].offset)[:_MAX_LOOKALIKES]:
                if offset >= 0 and (branch, offset) not in tried:
                    tried.add((branch, offset))
                    if _takes(branch, opened, items, offset, at):
                        return branch
        return None

    def _file(self, branch: Branch, *, is_new: bool) -> None:
        messages = branch.transcript.messages
        with self._lock:
            if not is_new and branch not in self._keys:  # evicted or deleted while in use
                branch.close()
                return
            self._unfile(branch)
            branch.used = time.monotonic()
            recent = range(max(0, len(messages) - REWIND), len(messages))
            self._keys[branch] = [
                (_key(branch.scope, messages[0].digest, at, messages[at].digest), at) for at in recent
            ]
            for key, position in self._keys[branch]:
                self._by_key.setdefault(key, {})[branch, position] = None
            if branch.scope.name is not None:
                self._by_name.setdefault(branch.scope.name, {})[branch] = None
            is_small = len(messages) < 3 or branch.transcript.tokens < SMALL_TOKENS
            pool = self._small if is_small else self._large
            pool.add(branch)
            while evicted := pool.surplus():
                self._unfile(evicted)
                if not evicted.lock.locked():
                    evicted.close()

    def _unfile(self, branch: Branch) -> None:
        for key, position in self._keys.pop(branch, ()):
            _discard(self._by_key, key, (branch, position))
        _discard(self._by_name, branch.scope.name, branch)
        self._small.remove(branch)
        self._large.remove(branch)


def _key(scope: Scope, first: bytes, position: int, message: bytes) -> Hashable:
    # Only a named conversation may be recognised after its front is gone.
    return (scope, message) if scope.name is not None else (scope, first, position, message)


def _takes(branch: Branch, opened: Opened, items: Items, offset: int, matched: int) -> bool:
    """Lock the branch and make it follow the request, if they agree up to the message that matched."""
    # Its holder may be waiting for a model, even on the caller's own event loop. A new branch is then the way.
    if not branch.lock.acquire(timeout=PATIENCE_SECONDS):
        return False
    taken = False
    try:
        shared = branch.shared_length(items, offset)
        is_continued = offset + shared == len(branch.items) and len(items) - items.opening > shared
        # One equal message, such as "yes", does not show where a trimmed history belongs.
        if shared > matched and (offset == 0 or shared > 1 or is_continued):
            branch.follow(items, offset, shared)
            branch.opened = opened
            taken = True
    finally:
        if not taken:
            branch.lock.release()
    return taken


def _discard(groups: dict[Any, dict[Any, None]], key: object, member: object) -> None:
    group = groups.get(key, {})
    group.pop(member, None)
    if not group:
        groups.pop(key, None)


def _reset_after_fork() -> None:
    # The parent's other threads may have held these locks.
    for branches in _instances:
        branches._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
