"""How a session writes to each API, and reads its replies. Whatever it does not know, it keeps as it came."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from pydantic_core import to_json

from ctxkeeper.formats.json import TEXT_TYPES, Json, as_text, field, plain
from ctxkeeper.formats.replies import ending_of
from ctxkeeper.session.reply import ReplyError, ToolCall
from ctxkeeper.text import well_formed

System = str | Sequence[Json] | None

DEFAULT_MAX_TOKENS = 4_096
MAX_CACHE_MARKERS = 4
_RESULT_BLOCKS = (*TEXT_TYPES, "image", "document", "search_result", "input_image", "input_file")


class Answer(NamedTuple):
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
    collector: ClassVar[type[Collector]]
    no_tools: ClassVar[str | Json] = "none"

    @abstractmethod
    def request(self, system: System, history: list[Json], options: Json, *, cache: bool) -> Json: ...

    @abstractmethod
    def start(self, client: Any, request: Json, *, stream: bool) -> Any:
        """Calls the SDK. For a stream, the result is a context manager."""

    @abstractmethod
    def image(self, url: str) -> Json: ...

    @abstractmethod
    def results(self, results: Sequence[tuple[ToolCall, object]]) -> list[Json]: ...

    @abstractmethod
    def answer(self, response: Any) -> Answer:
        """A reply that was cut off loses its calls, whose arguments may be half written."""

    @abstractmethod
    def calls(self, item: Json) -> list[ToolCall]: ...

    @abstractmethod
    def answered(self, item: Json) -> list[Any]:
        """The ids of the calls that the item answers."""

    def open_calls(self, history: Sequence[Json]) -> list[ToolCall]:
        calls: dict[str, ToolCall] = {}
        for item in history:
            for call_id in self.answered(item):
                calls.pop(call_id, None)
            calls.update((call.id, call) for call in self.calls(item))
        return list(calls.values())


def text_of(items: Sequence[Json]) -> str:
    """What a reply says to the user, a refusal included."""
    parts = [part for item in items if item.get("role") == "assistant" for part in (*_blocks(item), item)]
    return "".join(
        (part.get("text") if part.get("type") in TEXT_TYPES else part.get("refusal")) or "" for part in parts
    )


def _blocks(item: Json) -> list[Json]:
    content = item.get("content")
    blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return [block for block in blocks if isinstance(block, dict)]


def _result_content(value: object) -> Any:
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


def _with_system(system: System, history: list[Json]) -> list[Json]:
    return [{"role": "system", "content": system}, *history] if system else history


class _ChatCollector(Collector):
    def __init__(self) -> None:
        from openai.lib.streaming.chat import ChatCompletionStreamState

        self._state: Any = ChatCompletionStreamState()
        self._finished = False

    def add(self, event: Any) -> str | None:
        self._state.handle_chunk(event)
        choice = event.choices[0] if event.choices else None
        self._finished = self._finished or bool(field(choice, "finish_reason"))
        text: str | None = field(choice, "delta", "content") or field(choice, "delta", "refusal")
        return text

    def response(self, stream: Any) -> Any:
        return self._state.current_completion_snapshot if self._finished else None


class Chat(Dialect):
    collector = _ChatCollector

    def request(self, system: System, history: list[Json], options: Json, *, cache: bool) -> Json:
        return {**options, "messages": _with_system(system, history)}

    def start(self, client: Any, request: Json, *, stream: bool) -> Any:
        streaming = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
        return client.chat.completions.create(**{**streaming, **request})

    def image(self, url: str) -> Json:
        return {"type": "image_url", "image_url": {"url": url}}

    def results(self, results: Sequence[tuple[ToolCall, object]]) -> list[Json]:
        return [
            {"role": "tool", "tool_call_id": call.id, "content": _result_content(value)}
            for call, value in results
        ]

    def answer(self, response: Any) -> Answer:
        if not field(response, "choices"):
            raise ReplyError(
                "The response holds no reply. Check the client's base_url, and the model's name."
            )
        choice = response.choices[0]
        cut_off = ending_of("chat", response).cut_off
        message = _without(plain(choice.message), "annotations", "parsed")
        message["role"] = "assistant"  # a server that repeats it in every chunk gets it joined up
        calls = message.pop("tool_calls", None)
        if calls and not cut_off:
            message["tool_calls"] = [_without(call, "index") for call in calls]
            for call in message["tool_calls"]:
                call.get("function", {}).pop("parsed_arguments", None)
        else:
            message.setdefault("content", "")
        if "audio" in message:
            message["audio"] = {"id": message["audio"]["id"]}
        return Answer([message], cut_off)

    def calls(self, item: Json) -> list[ToolCall]:
        return [
            ToolCall(
                field(call, "id"),
                field(call, "function", "name") or field(call, "custom", "name"),
                as_text(field(call, "function", "arguments") or field(call, "custom", "input") or ""),
            )
            for call in item.get("tool_calls") or ()
        ]

    def answered(self, item: Json) -> list[Any]:
        return [item.get("tool_call_id")]


def _without(item: Json, *keys: str) -> Json:
    return {key: value for key, value in item.items() if value is not None and key not in keys}


class _ResponsesCollector(Collector):
    _response: Any = None

    def add(self, event: Any) -> str | None:
        if event.type == "error":
            raise _failure(event)
        if event.type in ("response.completed", "response.incomplete", "response.failed"):
            self._response = event.response
        return event.delta if event.type in ("response.output_text.delta", "response.refusal.delta") else None

    def response(self, stream: Any) -> Any:
        return self._response


def _failure(error: object) -> ReplyError:
    return ReplyError(f"The provider failed to answer ({field(error, 'code')}): {field(error, 'message')}")


class Responses(Dialect):
    collector = _ResponsesCollector

    def request(self, system: System, history: list[Json], options: Json, *, cache: bool) -> Json:
        # Not `instructions`, which the newest models read last and never cache.
        return {**options, "input": _with_system(system, history)}

    def start(self, client: Any, request: Json, *, stream: bool) -> Any:
        return client.responses.create(**request, **({"stream": True} if stream else {}))

    def image(self, url: str) -> Json:
        return {"type": "input_image", "image_url": url, "detail": "auto"}

    def results(self, results: Sequence[tuple[ToolCall, object]]) -> list[Json]:
        return [
            {
                "type": "custom_tool_call_output" if call.is_custom else "function_call_output",
                "call_id": call.id,
                "output": _result_content(value),
            }
            for call, value in results
        ]

    def answer(self, response: Any) -> Answer:
        if field(response, "status") in ("failed", "cancelled") or field(response, "output") is None:
            raise _failure(field(response, "error"))
        cut_off = ending_of("responses", response).cut_off
        kept: list[Json] = []
        next_is_kept = False
        for item in reversed(plain(response.output)):
            if item.get("type") != "reasoning":  # which is valid only with the item that follows it
                next_is_kept = not (cut_off and self.calls(item))
            if next_is_kept:
                kept.append(item)
        return Answer(kept[::-1], cut_off)

    def calls(self, item: Json) -> list[ToolCall]:
        if item.get("type") not in ("function_call", "custom_tool_call"):
            return []
        written = as_text(item.get("arguments") or item.get("input") or "")
        return [
            ToolCall(field(item, "call_id"), field(item, "name"), written, item["type"] == "custom_tool_call")
        ]

    def answered(self, item: Json) -> list[Any]:
        return [item.get("call_id")] if str(item.get("type")).endswith("_output") else []


class _MessagesCollector(Collector):
    _finished = False

    def add(self, event: Any) -> str | None:
        self._finished = self._finished or event.type == "message_stop"
        return event.text if event.type == "text" else None

    def response(self, stream: Any) -> Any:
        return stream.current_message_snapshot if self._finished else None


class Messages(Dialect):
    collector = _MessagesCollector
    no_tools: ClassVar[Json] = {"type": "none"}

    def request(self, system: System, history: list[Json], options: Json, *, cache: bool) -> Json:
        max_tokens = DEFAULT_MAX_TOKENS + (field(options, "thinking", "budget_tokens") or 0)
        request = {"max_tokens": max_tokens, **options, "messages": history}
        own_markers = _count_markers([system, history, options.get("tools")])
        if cache and own_markers < MAX_CACHE_MARKERS:
            marker = request.setdefault("cache_control", {"type": "ephemeral"})
            if system and isinstance(system, str) and not own_markers:  # so that it stays cached past a cut
                system = [{"type": "text", "text": system, "cache_control": marker}]
        return {**request, "system": system} if system else request

    def start(self, client: Any, request: Json, *, stream: bool) -> Any:
        messages = client.beta.messages if "betas" in request else client.messages
        return messages.stream(**request) if stream else messages.create(**request)

    def image(self, url: str) -> Json:
        if not url.startswith("data:"):
            return {"type": "image", "source": {"type": "url", "url": url}}
        media_type, _, data = url.removeprefix("data:").partition(";base64,")
        return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}

    def results(self, results: Sequence[tuple[ToolCall, object]]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": _result_content(value)}
            | ({"is_error": True} if isinstance(value, BaseException) else {})
            for call, value in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []

    def answer(self, response: Any) -> Answer:
        if field(response, "content") is None:
            raise ReplyError(
                "The response holds no reply. Check the client's base_url, and the model's name."
            )
        cut_off = ending_of("messages", response).cut_off
        blocks = [
            block
            for block in plain(response.content)
            if not (cut_off and block["type"] == "tool_use")
            and (block["type"] != "text" or block["text"].strip())  # the API refuses blank text
        ]
        while blocks and blocks[-1]["type"] in ("thinking", "redacted_thinking"):  # and thinking at the end
            blocks.pop()
        return Answer([{"role": "assistant", "content": blocks}] if blocks else [], cut_off)

    def calls(self, item: Json) -> list[ToolCall]:
        uses = [block for block in _blocks(item) if block.get("type") == "tool_use"]
        return [ToolCall(field(use, "id"), field(use, "name"), as_text(use.get("input"))) for use in uses]

    def answered(self, item: Json) -> list[Any]:
        return [block.get("tool_use_id") for block in _blocks(item)]


def _count_markers(value: object) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_count_markers, value))
    if isinstance(value, dict):
        return bool(value.get("cache_control")) + _count_markers(value.get("content"))
    return 0


DIALECTS: dict[str, Dialect] = {"chat": Chat(), "responses": Responses(), "messages": Messages()}
