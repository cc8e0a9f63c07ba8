"""Reads a YAML file as the text that was typed, with the line of each key.

YAML's own typing would turn `no` into False, `007` into 7 and `1.10` into 1.1. Here every scalar stays
text, and the setting that receives it decides what it means.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ctxkeeper.errors import ConfigError

MAX_BYTES = 1_000_000
MAX_VALUES = 20_000
MAX_DEPTH = 20

KeyPath = tuple[str | int, ...]

_GLUED_COMMENT = re.compile(r"[ \t]+#\w")
# As in text copied from a web page. YAML would take it for part of the key, and lose the indentation.
_NO_BREAK_SPACE = re.compile(r"^ *(?:[\w.-]+:)?\xa0", re.MULTILINE)
_HINTS = {
    "character '`'": "Remove the ``` lines around the YAML.",
    "character '\\t'": "Indent with spaces, not tabs.",
    "mapping values are not allowed": "Check the indentation, and put quotes around text that holds ': '.",
    "unknown escape": "Put text that holds a backslash in single quotes.",
    "hexadecimal": "Put text that holds a backslash in single quotes.",
    "could not find expected ':'": "Write each setting as 'key: value', with a space after the colon.",
    "alias": "Put quotes around text that starts with '*'.",
}


@dataclass(slots=True)
class Source:
    """Settings as given, and where they came from."""

    name: str
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    cut_by_comment: list[KeyPath] = field(default_factory=list)  # as in `order: Order #123`

    def place(self, path: KeyPath) -> str:
        known = (self.lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in self.lines)
        line = next(known, None)
        return f"{self.name}, line {line}" if line else self.name


class _Refused(yaml.MarkedYAMLError):
    """Well-formed YAML that a config may not hold."""

    def __init__(self, problem: str, mark: Any) -> None:
        super().__init__(problem=problem, problem_mark=mark)


class _Composer(yaml.BaseLoader):
    """Stops at the limits while parsing, which is the slow part."""

    depth = values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        self.values += 1
        _check_limits(self.depth, self.values, self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _check_limits(depth: int, values: int, mark: Any, characters: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise _Refused(f"values nest more than {MAX_DEPTH} deep, or an alias refers to itself.", mark)
    if values > MAX_VALUES or characters > MAX_BYTES:
        raise _Refused(
            f"with its aliases written out, the file passes {MAX_VALUES:,} values "
            f"or {MAX_BYTES:,} characters.",
            mark,
        )


class _Reader:
    """Turns nodes into plain values, writing out aliases and `<<` merges."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.values = self.characters = 0

    def read(self, node: yaml.Node, path: KeyPath = (), depth: int = 1) -> Any:
        self.values += 1
        self.characters += len(node.value)
        _check_limits(depth, self.values, node.start_mark, self.characters)
        if not re.fullmatch(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)", node.tag):
            raise _Refused("tags are not read. Put quotes around text that starts with '!'.", node.start_mark)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*path, at), depth + 1) for at, item in enumerate(node.value)]
        end: Any = node.end_mark
        if (
            isinstance(node, yaml.ScalarNode)
            and not node.style
            and _GLUED_COMMENT.match(end.buffer, end.pointer)
        ):
            self.source.cut_by_comment.append(path)
        return node.value

    def _mapping(self, node: yaml.MappingNode, path: KeyPath, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
            key, mark = self.read(key_node, (), depth + 1), key_node.start_mark
            if not isinstance(key, str):
                raise _Refused(
                    "a key must be text. Put quotes around text that starts with '{' or '['.", mark
                )
            if key == "<<":
                for base in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(base, yaml.MappingNode):
                        raise _Refused("'<<' takes the alias of a mapping.", mark)
                    merged |= self.read(base, path, depth + 1)
                continue
            if key in own:
                first = self.source.lines[(*path, key)]
                raise _Refused(f"{key[:60]!r} is already set on line {first}. Keep one of the two.", mark)
            self.source.lines[(*path, key)] = mark.line + 1
            own[key] = self.read(value, (*path, key), depth + 1)
        return merged | own


def read_yaml(file: Path) -> Source:
    source = Source(str(file))
    try:
        with file.expanduser().open("rb") as opened:
            content = opened.read(MAX_BYTES + 1)
    except OSError as error:
        where = "" if file.is_absolute() else f" (looked from {Path.cwd()})"
        raise ConfigError(f"Cannot read the config file {file}: {error.strerror}{where}.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{file} is larger than {MAX_BYTES:,} bytes, the limit for a config file.")

    try:
        composer = _Composer(content)
        _refuse_no_break_spaces(composer.buffer, file)
        composer.check_node()  # steps into the stream
        documents = [node for node in iter(composer.get_node, None) if node.value]
        if len(documents) > 1:
            raise _Refused("a second document starts here. Remove the '---'.", documents[1].start_mark)
        source.data = _Reader(source).read(documents[0]) if documents else {}
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise ConfigError(
            f"{file}, line {line}: not UTF-8 text, or it holds a control character. Save the file as UTF-8."
        ) from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(f"{file}, {_explain(error)}") from None
    return source


def _refuse_no_break_spaces(text: str, file: Path) -> None:
    if found := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise ConfigError(
            f"{file}, line {line}: a no-break space stands where YAML needs a plain one. Retype it."
        )


def _explain(error: yaml.MarkedYAMLError) -> str:
    """PyYAML's own message quotes the line, which may hold a password."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if isinstance(error, _Refused):
        return f"line {line}: {error.problem}"
    hints = (hint for sign, hint in _HINTS.items() if sign in f"{error.context} {error.problem}")
    context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    return f"line {line}: invalid YAML: {error.problem}{context}. {next(hints, 'Check the indentation and quotes.')}"
