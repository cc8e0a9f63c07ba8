"""Which tool calls a later call has outdated, judged from their names and arguments alone."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ctxkeeper.text import digest
from ctxkeeper.transcript import Part

_MAX_DEPTH = 4
_MAX_TARGET = 1_000
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_FILE_KEYS = frozenset(("path", "paths", "file", "files", "filename", "filepath"))
_THING_KEYS = frozenset(("id", "ids", "key", "name", "url", "uri", "table", "number", "target"))
_READING = frozenset(("read", "get", "view", "list", "search", "find", "grep", "glob", "fetch", "show", "ls"))
_WRITING = frozenset(
    ("create", "update", "set", "write", "edit", "add", "delete", "remove", "replace", "mark")
)
_FILE_NAME = re.compile(r"(?<![\w.-])[\w.-]{1,100}\.[A-Za-z]\w{0,7}\b")


class _Call(NamedTuple):
    position: int
    number: int  # among its message's parts


class Targets:
    """A call is outdated by its own repetition, and by a later one that may change what it names."""

    def __init__(self) -> None:
        self._named: dict[_Call, frozenset[str]] = {}
        self._changes: defaultdict[str, list[_Call]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._named)

    def add(self, position: int, number: int, call: Part) -> None:
        try:
            arguments = json.loads(call.text)
            itself = digest(call.tool, json.dumps(arguments, sort_keys=True)).hex()
        except (ValueError, RecursionError):
            arguments, itself = call.text, digest(call.tool, call.text).hex()
        values = list(_values(arguments))
        # A shell command or a patch has no argument for its files, so they are read from its text.
        named = {target for key, value in values for target in _target(key, value)} or {
            name for _, value in values for name in _FILE_NAME.findall(value)
        }
        self._named[_Call(position, number)] = targets = frozenset((itself, *named))
        verbs = _words(call.tool)
        only_reads = not _READING.isdisjoint(verbs) and _WRITING.isdisjoint(verbs)
        for target in (itself,) if only_reads else targets:
            self._changes[target].append(_Call(position, number))

    def truncate(self, length: int) -> None:
        while self._named and next(reversed(self._named)).position >= length:
            call, targets = self._named.popitem()
            for target in targets:
                if self._changes[target][-1:] == [call]:
                    self._changes[target].pop()

    def is_outdated(self, position: int, number: int) -> bool:
        call = _Call(position, number)
        changes = (self._changes.get(target) for target in self._named[call])
        return any(calls[-1] > call for calls in changes if calls)


def _values(value: object, key: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(value, str | int):
        yield key, str(value)
    elif isinstance(value, dict | list) and depth < _MAX_DEPTH:
        for name, inner in value.items() if isinstance(value, dict) else ((key, inner) for inner in value):
            yield from _values(inner, name, depth + 1)


def _target(key: str, value: str) -> list[str]:
    noun = "".join(_words(key)[-1:])
    if not 0 < len(value) <= _MAX_TARGET:
        return []
    if noun in _FILE_KEYS or _words(key) == ["file", "name"]:
        # One file goes by relative and absolute paths. Mistaking two for one only costs a recall.
        return [value.replace("\\", "/").rstrip("/").rpartition("/")[2]]
    return [value] if noun in _THING_KEYS else []


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[:100])]
