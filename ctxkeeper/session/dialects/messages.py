"""A session in Anthropic Messages."""

from collections.abc import Sequence
from typing import Any, ClassVar

from ctxkeeper.formats.json import Json, field, plain
from ctxkeeper.formats.replies import ending_of
from ctxkeeper.session.dialects.base import (
    NO_REPLY,
    Collector,
    Dialect,
    Kept,
    System,
    content_blocks,
    result_content,
)
from ctxkeeper.session.reply import ReplyError, ToolCall
from ctxkeeper.session.running import Running
from ctxkeeper.text import as_text

DEFAULT_MAX_TOKENS = 4_096
MAX_CACHE_MARKERS = 4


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

    def __init__(self, *, cache: bool) -> None:
        super().__init__(cache=cache)
        self._markers = Running[int](0, lambda count, items: count + _count_markers(items))

    def request(self, system: System, history: list[Json], options: Json) -> Json:
        max_tokens = DEFAULT_MAX_TOKENS + (field(options, "thinking", "budget_tokens") or 0)
        request = {"max_tokens": max_tokens, **options, "messages": history}
        own_markers = self._markers.of(history) + _count_markers([system, options.get("tools")])
        if self._cache and own_markers < MAX_CACHE_MARKERS:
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
            {"type": "tool_result", "tool_use_id": call.id, "content": result_content(value)}
            | ({"is_error": True} if isinstance(value, BaseException) else {})
            for call, value in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []

    def kept(self, response: Any) -> Kept:
        if field(response, "content") is None:
            raise ReplyError(NO_REPLY)
        cut_off = ending_of("messages", response).cut_off
        blocks = [
            block
            for block in plain(response.content)
            if not (cut_off and block["type"] == "tool_use")
            and (block["type"] != "text" or block["text"].strip())  # the API refuses blank text
        ]
        while blocks and blocks[-1]["type"] in ("thinking", "redacted_thinking"):  # and thinking at the end
            blocks.pop()
        return Kept([{"role": "assistant", "content": blocks}] if blocks else [], cut_off)

    def calls(self, item: Json) -> list[ToolCall]:
        uses = [block for block in content_blocks(item) if block.get("type") == "tool_use"]
        return [ToolCall(field(use, "id"), field(use, "name"), as_text(use.get("input"))) for use in uses]

    def answered(self, item: Json) -> list[Any]:
        return [block.get("tool_use_id") for block in content_blocks(item)]


def _count_markers(value: object) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_count_markers, value))
    if isinstance(value, dict):
        return bool(value.get("cache_control")) + _count_markers(value.get("content"))
    return 0
