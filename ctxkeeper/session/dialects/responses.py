"""A session in OpenAI Responses."""

from collections.abc import Sequence
from typing import Any

from ctxkeeper.formats.json import Json, field, plain
from ctxkeeper.formats.replies import ending_of
from ctxkeeper.session.dialects.base import (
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


class Responses(Dialect):
    collector = _ResponsesCollector

    def request(self, system: System, history: list[Json], options: Json) -> Json:
        # Not `instructions`, which the newest models read last and never cache.
        return {**options, "input": with_system(system, history)}

    def start(self, client: Any, request: Json, *, stream: bool) -> Any:
        return client.responses.create(
            **unconverted(request, "input"), **({"stream": True} if stream else {})
        )

    def image(self, url: str) -> Json:
        return {"type": "input_image", "image_url": url, "detail": "auto"}

    def results(self, results: Sequence[tuple[ToolCall, object]]) -> list[Json]:
        return [
            {
                "type": "custom_tool_call_output" if call.is_custom else "function_call_output",
                "call_id": call.id,
                "output": result_content(value),
            }
            for call, value in results
        ]

    def kept(self, response: Any) -> Kept:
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
        return Kept(kept[::-1], cut_off)

    def calls(self, item: Json) -> list[ToolCall]:
        if item.get("type") not in ("function_call", "custom_tool_call"):
            return []
        written = as_text(item.get("arguments") or item.get("input") or "")
        return [
            ToolCall(field(item, "call_id"), field(item, "name"), written, item["type"] == "custom_tool_call")
        ]

    def answered(self, item: Json) -> list[Any]:
        return [item.get("call_id")] if str(item.get("type")).endswith("_output") else []


def _failure(error: object) -> ReplyError:
    return ReplyError(f"The provider failed to answer ({field(error, 'code')}): {field(error, 'message')}")
