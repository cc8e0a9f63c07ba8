"""A session in OpenAI Chat Completions."""

from collections.abc import Sequence
from typing import Any

from ctxkeeper.formats.json import Json, field, plain
from ctxkeeper.formats.replies import ending_of
from ctxkeeper.session.dialects.base import (
    NO_REPLY,
    Collector,
    Dialect,
    Kept,
    System,
    result_content,
    unconverted,
    with_system,
)
from ctxkeeper.session.reply import ReplyError, ToolCall
from ctxkeeper.text import as_text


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

    def request(self, system: System, history: list[Json], options: Json) -> Json:
        return {**options, "messages": with_system(system, history)}

    def start(self, client: Any, request: Json, *, stream: bool) -> Any:
        streaming = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
        return client.chat.completions.create(**{**streaming, **unconverted(request, "messages")})

    def image(self, url: str) -> Json:
        return {"type": "image_url", "image_url": {"url": url}}

    def results(self, results: Sequence[tuple[ToolCall, object]]) -> list[Json]:
        return [
            {"role": "tool", "tool_call_id": call.id, "content": result_content(value)}
            for call, value in results
        ]

    def kept(self, response: Any) -> Kept:
        if not field(response, "choices"):
            raise ReplyError(NO_REPLY)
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
        return Kept([message], cut_off)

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
