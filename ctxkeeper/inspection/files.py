"""Finds the conversations in a file of JSON or JSON Lines."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ctxkeeper.errors import RequestError
from ctxkeeper.facts import Pins
from ctxkeeper.formats import Api
from ctxkeeper.formats.json import MAX_DEPTH, Json, plain
from ctxkeeper.inspection.recording import Recording, Snapshot, TranscriptError, conversations

MAX_BYTES = 256_000_000

_EXPECTED = (
    'Expected a list of messages such as {"role": "user", "content": "Hi"}, or a request body, '
    "in the format of Chat Completions, Responses or Anthropic Messages."
)
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ITEM_TYPE = re.compile(r"\w+_(call|output)|reasoning|compaction|item_reference|mcp_\w+")
_WRAPPERS = ("message", "payload", "item")  # where a log of events keeps each one's message
_PARAMETERS = ("model", "system", "tools")  # taken from beside a bare list of messages
_SEARCH_DEPTH = 3  # how far inside a log's record its request may lie
_EXPORT_KEYS = {"name", "api", "messages", "pins"}  # of `ctxkeeper conversations export`
_GAP = re.compile(r"[\s\ufeff]*")


def read_transcript(path: str | Path, api: Api | None = None) -> list[Recording]:
    """Each conversation in the file, in order of first appearance. `api` overrides the format's detection."""
    name = str(path)
    records = _records(_text(Path(path)), name)
    try:
        snapshots, skipped = _snapshots(records, name)
        logs = conversations(snapshots)
    except RecursionError:
        raise _too_deep(name) from None
    notes = (
        (f"Skipped {skipped:,} of the file's records, which are no request or message of the conversation.",)
        if skipped
        else ()
    )
    found = [recording for log in logs if (recording := Recording.of_log(name, log, api)).ends]
    if not found:
        raise TranscriptError(f"{name}: there is no user message or tool result, so no request to replay.")
    return [
        replace(
            recording,
            name=Path(path).name + f" #{number}" * (len(found) > 1),
            notes=(*recording.notes, *notes),
        )
        for number, recording in enumerate(found, 1)
    ]


def _text(path: Path) -> str:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise TranscriptError(
            f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}."
        ) from None
    if data.startswith(b"SQLite format 3\0"):
        raise TranscriptError(
            f"{path}: is a SQLite database, not a transcript. "
            f"To read it as a store, use `ctxkeeper inspect sqlite:///{path} --conversation NAME`."
        )
    if len(data) > MAX_BYTES:
        raise TranscriptError(
            f"{path}: is over the limit of {MAX_BYTES // 10**6} MB. Split it by conversation."
        )
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TranscriptError(
            f"{path}, line {line}: is not {error.encoding.upper()} text. Save it as JSON in UTF-8."
        ) from None


def _records(text: str, name: str) -> list[tuple[int, Any]]:
    """Each top-level value with its line: one for JSON, and many for JSON Lines, indented or not."""
    records: list[tuple[int, Any]] = []
    decode = json.JSONDecoder().raw_decode
    line, start, end = 1, 0, 0
    while (following := _GAP.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, following), following
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            raise TranscriptError(
                f"{name}, line {error.lineno}, column {error.colno}: {_cause(error)}"
            ) from None
        except RecursionError:
            raise _too_deep(f"{name}, line {line}") from None
        except ValueError:
            raise TranscriptError(f"{name}, line {line}: holds a number too long to read.") from None
        records.append((line, value))
    if not records:
        raise TranscriptError(f"{name}: is empty. {_EXPECTED}")
    return records


def _cause(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :].strip()
    if not rest or (error.msg.startswith("Unterminated") and "\n" not in rest):
        return "the JSON stops short. The file was cut off, or is still being written."
    if rest.startswith(("'", "None", "True", "False")):
        return "this is Python's notation, not JSON. Save the messages with json.dump()."
    if rest.startswith("```"):
        return "this is a Markdown fence. Remove it, and keep only the JSON inside."
    if rest.startswith(("//", "/*", "#")):
        return "JSON allows no comments. Remove this one."
    # Python points at the comma from 3.13 on, and before that at the bracket.
    follows_comma = rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(",")
    if follows_comma or "trailing comma" in error.msg:
        return "JSON allows no comma before a closing bracket. Remove it."
    return f"this is not valid JSON ({error.msg.removesuffix(' at')}). {_EXPECTED}"


def _too_deep(place: str) -> TranscriptError:
    return TranscriptError(f"{place}: is nested more than {MAX_DEPTH} levels deep, which no request is.")


def _snapshots(records: list[tuple[int, Any]], name: str) -> tuple[list[Snapshot], int]:
    """The histories among the records, and how many records hold none."""
    if len(records) == 1 and isinstance(records[0][1], list):
        values, lines = records[0][1], []
        places = [f"{name}, entry {number + 1}" for number in range(len(values))]
    else:
        values, lines = [value for _, value in records], [line for line, _ in records]
        places = [f"{name}, line {line}" for line in lines] if len(lines) > 1 else [name]

    # Logs mix kinds of record, such as requests and their replies. The commonest kind says what this one is.
    messages = sum(map(_is_message, values))
    logged = [found for pair in zip(values, places, strict=True) if (found := list(_histories(*pair)))]
    events = {number: item for number, value in enumerate(values) if (item := _unwrapped(value))}
    if logged and len(logged) >= max(messages, len(events)):
        return [_checked(snapshot) for found in logged for snapshot in found], len(values) - len(logged)
    if messages and messages >= len(events):
        return [_checked(Snapshot(values, place=name, lines=lines))], 0
    if events:
        snapshot = Snapshot(list(events.values()), place=name, lines=[lines[at] for at in events if lines])
        return [_checked(snapshot)], len(values) - len(events)
    cause = f"{places[0]}: found {_described(values[0])}" if values else f"{name}: the list is empty"
    raise TranscriptError(f"{cause}, and no messages. {_EXPECTED}")


def _histories(value: Any, place: str, depth: int = 0) -> Iterator[Snapshot]:
    """A request body or a list of messages, or else those that a record holds, whatever it calls them."""
    if isinstance(value, list) and any(map(_is_message, value)):
        yield Snapshot(value, place=place)
    elif isinstance(value, dict) and (body := _body(value, place)):
        yield body
    elif isinstance(value, dict | list) and depth < _SEARCH_DEPTH:
        inner = value.values() if isinstance(value, dict) else value
        found = [snapshot for child in inner for snapshot in _histories(child, place, depth + 1)]
        beside = {key: value[key] for key in _PARAMETERS if key in value} if isinstance(value, dict) else {}
        # A logged response also holds a list of messages, but only the model's.
        for snapshot in filter(_has_input, found):
            yield replace(snapshot, parameters=snapshot.parameters or beside)


def _body(body: Json, place: str) -> Snapshot | None:
    if body.keys() >= _EXPORT_KEYS and isinstance(body["messages"], list):
        return _exported(body, place)
    parameters = {key: value for key, value in body.items() if key not in ("messages", "input", "output")}
    given, output = body.get("input"), body.get("output")
    if isinstance(body.get("messages"), list) and body["messages"]:
        return Snapshot(body["messages"], parameters, place)
    if isinstance(given, str) and "model" in body:
        given = [{"role": "user", "content": given}]
    if isinstance(given, list):
        items = given + output if isinstance(output, list) else given
        if any(map(_is_message, items)):
            return Snapshot(items, parameters, place, api="responses")
    return None


def _exported(export: Json, place: str) -> Snapshot:
    try:
        pins = Pins.model_validate(export["pins"]).model_dump_json()
    except ValueError:
        raise TranscriptError(
            f'{place}: "pins" is not as `ctxkeeper conversations export` writes it. Export it again.'
        ) from None
    api = export["api"] if export["api"] in get_args(Api) else None
    parameters = {key: export[key] for key in _PARAMETERS if key in export}
    return Snapshot(export["messages"], parameters, place, api=api, pins=pins)


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and ("role" in value or bool(_ITEM_TYPE.fullmatch(str(value.get("type")))))


def _has_input(snapshot: Snapshot) -> bool:
    roles = (item.get("role") for item in snapshot.items if isinstance(item, dict))
    return bool(snapshot.parameters) or any(str(role).lower() == "user" for role in roles)


def _unwrapped(event: object) -> Json | None:
    inner = (event.get(key) for key in _WRAPPERS) if isinstance(event, dict) else ()
    return next(filter(_is_message, inner), None)


def _checked(snapshot: Snapshot) -> Snapshot:
    """Refuses what a format would pass through unread, since a replay of that would mislead."""
    try:
        plain(snapshot.parameters)
    except RequestError:
        raise _too_deep(snapshot.place) from None
    for position, item in enumerate(snapshot.items):
        if isinstance(item, dict) and isinstance(item.get("role"), str):
            item["role"] = item["role"].strip().lower()
        if fault := _fault(item):
            raise TranscriptError(f"{snapshot.place_of(position)}: {fault}")
    return snapshot


def _fault(item: Any) -> str | None:
    if isinstance(item, dict) and "role" in item:
        if item["role"] not in _ROLES:
            return f"the role {str(item['role'])[:30]!r} is not one of {', '.join(_ROLES)}. Rename it."
        is_bare_reply = item["role"] == "assistant" and any(
            key in item for key in ("text", "parts", "message")
        )
        if "content" not in item and (item["role"] == "user" or is_bare_reply):
            return f'found {_described(item)}. A message keeps its text in "content".'
        return None
    is_item = isinstance(item, dict) and ("type" in item or set(item) == {"id"})
    if is_item and item.get("type") not in ("message", "human", "ai"):
        return None
    return f'found {_described(item)}, which has no "role". {_EXPECTED}'


def _described(value: object) -> str:
    if isinstance(value, dict) and value:
        return "an object with the keys " + ", ".join(repr(key[:30]) for key in list(value)[:6])
    kinds = {dict: "an empty object", list: "a list", str: "a string", int: "a number", float: "a number"}
    return kinds.get(type(value)) or json.dumps(value)
