"""What a session needs of each API. Whatever a dialect does not know, it keeps as it came."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from pydantic_core import to_json

from ctxkeeper.formats.json import TEXT_TYPES, Json, plain
from ctxkeeper.session.reply import ToolCall
from ctxkeeper.text import well_formed

System = str | Sequence[Json] | None

NO_REPLY = "The response holds no reply. Check the client's base_url, and the model's name."
_RESULT_BLOCKS = (*TEXT_TYPES, "image", "document", "search_result", "input_image", "input_file")


class Kept(NamedTuple):
    """What of a response joins the history."""

    items: list[Json]  # valid to send back
    cut_off: bool


class Collector(ABC):
    """Gathers one streamed response."""

    @abstractmethod
    def add(self, event: Any) -> str | None:
        """The text that this event adds."""

    @abstractmethod
    def response(self, stream: Any) -> Any:
        """The whole response; None if the stream ended before it did."""


class Dialect(ABC):
    """One for each session."""

    collector: ClassVar[type[Collector]]
    no_tools: ClassVar[str | Json] = "none"

    def __init__(self, *, cache: bool) -> None:
        self._cache = cache  # whether to add cache markers, where the API needs them

    @abstractmethod
    def request(self, system: System, history: list[Json], options: Json) -> Json: ...

    @abstractmethod
    def start(self, client: Any, request: Json, *, stream: bool) -> Any:
        """Calls the SDK. For a stream, the result is a context manager."""

    @abstractmethod
    def image(self, url: str) -> Json: ...

    @abstractmethod
    def results(self, results: Sequence[tuple[ToolCall, object]]) -> list[Json]: ...

    @abstractmethod
    def kept(self, response: Any) -> Kept:
        """A reply that was cut off loses its calls, whose arguments may be half written."""

    @abstractmethod
    def calls(self, item: Json) -> list[ToolCall]: ...

    @abstractmethod
    def answered(self, item: Json) -> list[Any]:
        """The ids of the calls that the item answers."""

    def open_calls(self, earlier: Sequence[ToolCall], items: Sequence[Json]) -> list[ToolCall]:
        """What awaits a result after these items, given what did before them."""
        calls = {call.id: call for call in earlier}
        for item in items:
            for call_id in self.answered(item):
                calls.pop(call_id, None)
            calls.update((call.id, call) for call in self.calls(item))
        return list(calls.values())


def text_of(items: Sequence[Json]) -> str:
    """What a reply says to the user, a refusal included."""
    parts = [
        part for item in items if item.get("role") == "assistant" for part in (*content_blocks(item), item)
    ]
    return "".join(
        (part.get("text") if part.get("type") in TEXT_TYPES else part.get("refusal")) or "" for part in parts
    )


def content_blocks(item: Json) -> list[Json]:
    content = item.get("content")
    blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return [block for block in blocks if isinstance(block, dict)]


def result_content(value: object) -> Any:
    if isinstance(value, BaseException):
        value = f"Error: {type(value).__name__}: {value}"
    if isinstance(value, str):
        return well_formed(value) if value.strip() else "(no output)"
    if isinstance(value, list) and value and all(_is_block(entry) for entry in value):
        return plain(value)
    return to_json(value, fallback=str).decode()


def _is_block(entry: object) -> bool:
    """Tells an API's content block from a tool's own data that happens to have a `type`."""
    payloads = ("text", "source", "image_url", "file_id", "file_data", "file_url")
    return (
        isinstance(entry, dict)
        and entry.get("type") in _RESULT_BLOCKS
        and any(key in entry for key in payloads)
    )


def with_system(system: System, history: list[Json]) -> list[Json]:
    return [{"role": "system", "content": system}, *history] if system else history


def unconverted(request: Json, key: str) -> Json:
    """The request with its history in `extra_body`, which OpenAI's SDK does not walk through on every call.

    The newest item also stays in its place, for a tracer that watches the SDK's method.
    """
    extra_body = {key: request[key], **request.get("extra_body", {})}
    return {**request, key: request[key][-1:], "extra_body": extra_body}
