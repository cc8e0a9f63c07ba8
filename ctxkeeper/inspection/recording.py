"""A saved conversation, as the requests that its app sent."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ctxkeeper.errors import CtxKeeperError, RequestError
from ctxkeeper.formats import Api, format_of
from ctxkeeper.formats.json import Json, item_digest, plain
from ctxkeeper.formats.meter import SHAPE_ONLY

STORED_NOTE = (
    "A store holds no system prompt or tools, so these are left out. Its pins count from the first turn."
)

_OVERLAP = 3  # messages; fewer in common, such as a greeting and its stock reply, may be chance
_BLOCKS: dict[Api, tuple[str, ...]] = {
    "responses": ("input_text", "output_text", "input_image", "input_file"),
    "messages": ("tool_use", "tool_result", "server_tool_use", "thinking", "redacted_thinking", "document"),
}


class TranscriptError(CtxKeeperError, ValueError):
    """A file or a stored conversation cannot be read as a transcript."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A history as it was saved once, with the other parameters of its request."""

    items: list[Json]
    parameters: Json = field(default_factory=dict)
    place: str = ""  # where its file has it
    lines: Sequence[int] = ()  # of each item, in a file of one message a line
    api: Api | None = None
    pins: str = ""  # of an export, as the store keeps them

    def place_of(self, position: int) -> str:
        inner = f"line {self.lines[position]}" if self.lines else f"message {position + 1}"
        return ", ".join(filter(None, [self.place, inner]))


@dataclass(frozen=True, slots=True)
class Recording:
    name: str
    api: Api
    log: Sequence[tuple[Snapshot, int]]  # each with the position at which its new messages begin
    ends: tuple[tuple[Snapshot, int], ...]  # each request is a snapshot's history up to a position
    pins: str = ""  # as the store keeps them
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, items: Iterable[object], api: Api | None = None, **parameters: Any) -> "Recording":
        """One history, of dicts or SDK objects. Each reply in it stands for a request, as does its end."""
        return cls.of_log(name, [(Snapshot([plain(item) for item in items], parameters, name), 0)], api)

    @classmethod
    def of_log(cls, name: str, log: Sequence[tuple[Snapshot, int]], api: Api | None = None) -> "Recording":
        api = api or _likeliest_api(log)
        ends = tuple(
            (snapshot, end) for snapshot, start in log for end in _request_ends(snapshot, start, api)
        )
        pins = log[-1][0].pins
        return cls(name, api, log, ends, pins, (STORED_NOTE,) if pins else ())

    @property
    def model(self) -> str | None:
        named = (snapshot.parameters.get("model") for snapshot, _ in reversed(self.ends))
        return next((model for model in named if model and isinstance(model, str)), None)

    def requests(self, model: str) -> Iterator[Json]:
        return (self.request(snapshot, end, model) for snapshot, end in self.ends)

    def request(self, snapshot: Snapshot, end: int, model: str) -> Json:
        return {**snapshot.parameters, "model": model, format_of(self.api).history_key: snapshot.items[:end]}


def conversations(snapshots: Iterable[Snapshot]) -> list[list[tuple[Snapshot, int]]]:
    """Sorts a log into conversations: a request continues one whose earlier request it repeats the end of.

    Ends, not beginnings, because apps trim old messages and change their system prompts.
    """
    logs: list[list[tuple[Snapshot, int]]] = []
    endings: dict[tuple[bytes, ...], list[int]] = {}
    for snapshot in snapshots:
        said = [
            at for at, item in enumerate(snapshot.items) if item.get("role") not in ("system", "developer")
        ]
        number, start = _continued(snapshot, said, endings) or (len(logs), 0)
        if number == len(logs):
            logs.append([])
        logs[number].append((snapshot, start))
        endings.setdefault(_ending(snapshot, said, len(said)), []).append(number)
    return logs


def _continued(
    snapshot: Snapshot, said: list[int], endings: dict[tuple[bytes, ...], list[int]]
) -> tuple[int, int] | None:
    for length in range(len(said) if endings else 0, 0, -1):
        numbers = endings.get(_ending(snapshot, said, length))
        if numbers and length >= _OVERLAP:
            return numbers[-1], said[length - 1] + 1
        if numbers and length < len(said):
            return numbers.pop(0), said[length - 1] + 1  # each user's "Hi" is continued once
    return None


def _ending(snapshot: Snapshot, said: list[int], length: int) -> tuple[bytes, ...]:
    return tuple(item_digest(snapshot.items[at]) for at in said[max(0, length - _OVERLAP) : length])


def _request_ends(snapshot: Snapshot, start: int, api: Api) -> Iterator[int]:
    """The positions after `start` at which the model was asked for a reply."""
    read, is_waiting = format_of(api).read, False
    for position in range(max(0, start - 1), len(snapshot.items)):
        try:
            message = read(plain(snapshot.items[position]), SHAPE_ONLY)
        except RequestError as error:
            raise TranscriptError(f"{snapshot.place_of(position)}: this message {error}.") from None
        if message.role == "assistant" and is_waiting and position > start:
            yield position
        if message.role != "system":
            is_waiting = message.is_input
    if is_waiting:
        yield len(snapshot.items)


def _likeliest_api(log: Sequence[tuple[Snapshot, int]]) -> Api:
    first = log[0][0]
    signs = (_sign(item) for snapshot, start in log for item in snapshot.items[start:])
    if api := first.api or next(filter(None, signs), None):
        return api
    is_claude = str(first.parameters.get("model")).startswith("claude")
    opens_with_user = all(item.get("role") == "user" for item in first.items[:1])
    return "messages" if "system" in first.parameters or (is_claude and opens_with_user) else "chat"


def _sign(item: Json) -> Api | None:
    """The one format that could hold this item."""
    if "role" not in item:
        return "responses"
    if item["role"] in ("tool", "function") or item.get("tool_calls"):
        return "chat"
    blocks = item.get("content")
    for block in blocks if isinstance(blocks, list) else ():
        for api, kinds in _BLOCKS.items():
            if isinstance(block, dict) and block.get("type") in kinds:
                return api
    return None
