"""Anthropic Messages."""

import json
from typing import Any

from ctxkeeper.formats.base import Format, Request, role_of, whole_number
from ctxkeeper.formats.json import Json, field, plain
from ctxkeeper.formats.meter import Meter, blocks_of
from ctxkeeper.transcript import Message, Part

BINDING_BETA = "thinking-binding-controls-2026-08-01"

_THINKING = ("thinking", "redacted_thinking")
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_USAGE = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Messages(Format):
    api = "messages"
    system_key = "system"
    schema_keys = ("tools",)
    reply_keys = ("max_tokens",)
    server_state_keys = ("thread",)
    tools_overhead = 450
    refuses_stale_reasoning = True

    def provider_compacts(self, request: Request) -> bool:
        edits = field(request, "context_management", "edits") or ()
        shortens = any(not str(field(edit, "type")).startswith("clear_thinking") for edit in edits)
        return shortens or bool(request.get("compaction"))

    def read(self, item: Json, meter: Meter) -> Message:
        role, content = role_of(item), item.get("content")
        blocks = [self.text_block(content)] if isinstance(content, str) else blocks_of(content)
        parts = tuple(part for slot, block in enumerate(blocks) for part in _parts(block, slot, meter))
        is_transient = item.get("clear_at") == "next_user_message"
        if is_transient:
            parts = tuple(part._replace(guessed=part.tokens) for part in parts)
        results = [block for block in blocks if block.get("tool_use_id")]
        calls = [block for block in blocks if block.get("type") in _CALLS]
        return Message(
            "tool" if role == "user" and results else role,
            parts,
            opens=tuple(str(call.get("id")) for call in calls),
            closes=tuple(str(block["tool_use_id"]) for block in results if block.get("status") != "running"),
            background=tuple(
                str(block["tool_use_id"]) for block in results if block.get("status") == "running"
            ),
            control=role == "system"
            and bool(item.get("output_config") or any(part.kind == "other" for part in parts)),
            transient=is_transient,
            compacts=any(block.get("type") == "compaction" for block in blocks),
            sealed=any(
                field(call, "caller", "type") not in (None, "direct")
                for call in calls
                if call["type"] == "tool_use"
            ),
        )

    def prompt_tokens(self, response: object) -> int | None:
        usage = field(response, "usage") or field(response, "message", "usage")
        passes = [step for step in field(usage, "iterations") or () if field(step, "type") == "message"]
        usage = passes[-1] if passes else usage
        if whole_number(field(usage, "input_tokens")) is None:
            return None
        return sum(whole_number(field(usage, name)) or 0 for name in _USAGE)

    def with_stub(self, item: Json, part: Part, text: str) -> Json:
        blocks = list(item["content"])
        block = blocks[part.slot]
        if part.kind == "result":
            blocks[part.slot] = {**block, "content": self.stub_content(block.get("content"), text)}
        else:
            blocks[part.slot] = {**block, "input": json.loads(text)}
        return {**item, "content": blocks}

    def with_text(self, item: Json, before: str, after: str) -> list[Json]:
        content = item.get("content") or []
        blocks: list[Any] = [self.text_block(content)] if isinstance(content, str) else content
        ahead, behind = ([self.text_block(text)] if text else [] for text in (before, after))
        return [{**item, "content": [*ahead, *blocks, *behind]}]

    def without_reasoning(self, item: Json) -> Json | None:
        kept = [block for block in item["content"] if block.get("type") not in _THINKING]
        return {**item, "content": kept} if kept else None

    def tolerate_stale_reasoning(self, request: Json) -> dict[str, str]:
        # With no setting, a model that has just thought is one that thinks by default.
        thinking = plain(request.get("thinking")) or {"type": "adaptive"}
        if not self.can_tolerate_stale_reasoning(request):
            return {}
        binding = {**(thinking.get("block_binding") or {}), "prefix_mismatch_behavior": "drop_block"}
        request["thinking"] = {**thinking, "block_binding": binding}
        return {"anthropic-beta": BINDING_BETA}

    def can_tolerate_stale_reasoning(self, request: Request) -> bool:
        return field(request, "thinking", "type") in (None, "adaptive", "enabled")

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}


def _parts(block: Json, slot: int, meter: Meter) -> list[Part]:
    kind = block.get("type")
    if kind in _THINKING:
        return [meter.opaque(block, slot, "reasoning")]
    if kind == "tool_use":
        return [
            meter.call(block.get("name"), block.get("input"), str(block.get("id")), slot, replaceable=True)
        ]
    if kind == "tool_result":
        failed = bool(block.get("is_error")) or block.get("status") == "failed"
        return [meter.result(block.get("content"), str(block.get("tool_use_id")), slot, failed=failed)]
    return list(meter.block(block, slot))
