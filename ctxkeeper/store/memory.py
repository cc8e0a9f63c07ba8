"""The default store: this process's memory, bounded by size.

Records and the conversations that own them wait in one queue, the least recently used first. A conversation
always stands behind its own records, so it leaves last. Pins and histories cannot be rebuilt: they are
outside the bound, and their conversation stays.
"""

import os
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ctxkeeper.store.base import UNNAMED, Listing, Opened, Record, check_append

DEFAULT_MAX_BYTES = 32 * 2**20
_OVERHEAD = 700  # bytes that Python spends around one record or conversation

# A fork waits for the lock, so that a child never inherits a change half made.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@dataclass(slots=True, eq=False)
class _Conversation:
    name: str
    token: str
    created: float = 0.0
    used: float = 0.0
    pins: str = ""
    history: list[str] = field(default_factory=list)
    is_session: bool = False  # from the first look at its history, as its first turn may be under way
    records: dict[str, dict[str, "_Variants"]] = field(default_factory=dict)  # by kind, then by key


class _Written(NamedTuple):
    value: bytes
    at: float


@dataclass(slots=True, eq=False)
class _Variants:
    """The records under one key, which are evicted together."""

    owner: _Conversation
    kind: str
    key: str
    written: dict[str, _Written] = field(default_factory=dict)


class MemoryStore:
    durable = False

    def __init__(self, max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._queue: OrderedDict[_Variants | _Conversation, int] = OrderedDict()  # to its size
        self._by_name: dict[str, _Conversation] = {}
        self._by_token = {UNNAMED: _Conversation("", UNNAMED)}

    def open(self, name: str) -> Opened:
        with _lock:
            conversation = self._open(name)
            return Opened(conversation.token, conversation.pins)

    def find(self, name: str) -> Opened | None:
        conversation = self._by_name.get(name)
        return Opened(conversation.token, conversation.pins) if conversation else None

    def change_pins(self, name: str, change: Callable[[str], str]) -> Opened:
        with _lock:
            conversation = self._open(name)
            conversation.pins = change(conversation.pins)
            return Opened(conversation.token, conversation.pins)

    def read(self, token: str, kind: str, keys: Sequence[str] | None = None) -> list[Record]:
        with _lock:
            conversation = self._by_token.get(token)
            if conversation is None:
                return []
            by_key = conversation.records.get(kind, {})
            found = [by_key[key] for key in (by_key if keys is None else set(keys)) if key in by_key]
            for variants in found:
                self._queue.move_to_end(variants)
            self._touch(conversation)
            return [
                Record(variants.key, written.value, variant)
                for variants in found
                for variant, written in variants.written.items()
            ]

    def write(self, token: str, kind: str, records: Sequence[Record]) -> None:
        with _lock:
            conversation = self._by_token.get(token)
            if conversation is None:
                return
            for key, value, variant in records:
                by_key = conversation.records.setdefault(kind, {})
                variants = by_key.setdefault(key, _Variants(conversation, kind, key))
                if variant not in variants.written:
                    variants.written[variant] = _Written(value, time.time())
                    self._enqueue(variants, _OVERHEAD + len(key) + len(variant) + len(value))
            self._touch(conversation)

    def kinds(self, token: str) -> list[str]:
        with _lock:
            return sorted(self._by_token[token].records) if token in self._by_token else []

    def history(self, name: str, start: int = 0) -> list[str]:
        with _lock:
            conversation = self._by_name.get(name)
            if conversation is None:
                return []
            conversation.is_session = True
            return conversation.history[start:]

    def append_history(
        self, name: str, position: int, items: Sequence[str], token: str | None = None
    ) -> None:
        with _lock:
            length = len(self._by_name[name].history) if name in self._by_name else 0
            check_append(position, length, deleted=token is not None and token not in self._by_token)
            self._open(name).history.extend(items)

    def delete(self, name: str) -> bool:
        with _lock:
            conversation = self._by_name.get(name)
            if conversation:
                self._remove(conversation)
            return conversation is not None

    def conversations(self) -> list[Listing]:
        with _lock:
            return [
                Listing(
                    conversation.name,
                    datetime.fromtimestamp(conversation.created, UTC),
                    datetime.fromtimestamp(conversation.used, UTC),
                    len(conversation.history),
                )
                for conversation in sorted(self._by_name.values(), key=lambda each: -each.used)
            ]

    def prune(self, older_than: timedelta) -> int:
        cutoff = time.time() - older_than.total_seconds()
        with _lock:
            for variants in _all_variants(self._by_token[UNNAMED]):
                if all(written.at <= cutoff for written in variants.written.values()):
                    self._remove(variants)
            unused = [conversation for conversation in self._by_name.values() if conversation.used <= cutoff]
            for conversation in unused:
                self._remove(conversation)
            return len(unused)

    def close(self) -> None:
        pass

    def _open(self, name: str) -> _Conversation:
        conversation = self._by_name.get(name)
        if conversation is None:
            conversation = _Conversation(name, secrets.token_hex(16), time.time())
            self._by_name[name] = self._by_token[conversation.token] = conversation
        conversation.used = time.time()
        self._touch(conversation)
        return conversation

    def _touch(self, conversation: _Conversation) -> None:
        """Put a conversation at the back of the queue, and make room at the front."""
        if conversation.token != UNNAMED:
            self._enqueue(
                conversation, 0 if conversation in self._queue else _OVERHEAD + len(conversation.name)
            )
        while self._bytes > self._max_bytes and (oldest := next(iter(self._queue))) is not conversation:
            if isinstance(oldest, _Conversation) and (oldest.pins or oldest.history or oldest.is_session):
                self._bytes -= self._queue.pop(oldest)
            else:
                self._remove(oldest)

    def _enqueue(self, entry: _Variants | _Conversation, added_bytes: int) -> None:
        self._queue[entry] = self._queue.get(entry, 0) + added_bytes
        self._queue.move_to_end(entry)
        self._bytes += added_bytes

    def _remove(self, entry: _Variants | _Conversation) -> None:
        self._bytes -= self._queue.pop(entry, 0)
        if isinstance(entry, _Conversation):
            for variants in _all_variants(entry):
                self._remove(variants)
            del self._by_name[entry.name], self._by_token[entry.token]
        else:
            by_key = entry.owner.records[entry.kind]
            del by_key[entry.key]
            if not by_key:
                del entry.owner.records[entry.kind]


def _all_variants(conversation: _Conversation) -> list[_Variants]:
    return [variants for by_key in conversation.records.values() for variants in by_key.values()]
