"""OpenAI Chat Completions, and the servers that imitate it."""

from ctxkeeper.formats.base import Format, role_of, whole_number
from ctxkeeper.formats.json import Json, field
from ctxkeeper.formats.meter import Meter, blocks_of
from ctxkeeper.transcript import Message, Part

_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details")
_LEGACY_CALL = "function_call"  # stands in for the id that a legacy call lacks


class Chat(Format):
    api = "chat"
    schema_keys = ("tools", "functions", "response_format")
    reply_keys = ("max_completion_tokens", "max_tokens")

    def read(self, item: Json, meter: Meter) -> Message:
        if item.get("role") in ("tool", "function"):
            call_id = str(item.get("tool_call_id") or _LEGACY_CALL)
            return Message("tool", (meter.result(item.get("content"), call_id),), closes=(call_id,))
        parts = meter.content(item.get("content"))
        if len(item) > 2:
            parts += _other_fields(item, meter)
        return Message(
            role_of(item), tuple(parts), opens=tuple(part.call_id for part in parts if part.kind == "call")
        )

    def prompt_tokens(self, response: object) -> int | None:
        return whole_number(field(response, "usage", "prompt_tokens"))

    def with_stub(self, item: Json, part: Part, text: str) -> Json:
        if part.kind == "result":
            return {**item, "content": self.stub_content(item.get("content"), text)}
        calls = list(item["tool_calls"])
        calls[part.slot] = {
            **calls[part.slot],
            "function": {**calls[part.slot]["function"], "arguments": text},
        }
        return {**item, "tool_calls": calls}

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {
            "type": "function",
            "function": {"name": name, "description": description, "parameters": schema},
        }


def _other_fields(item: Json, meter: Meter) -> list[Part]:
    parts = [meter.opaque(item[key], kind="reasoning") for key in _REASONING_KEYS if item.get(key)]
    parts += [meter.opaque(item[key]) for key in ("name", "refusal", "audio") if item.get(key)]
    for slot, call in enumerate(blocks_of(item.get("tool_calls"), "tool_calls")):
        body = call.get("function") or call.get("custom")
        arguments = field(body, "arguments") or field(body, "input")
        # A custom tool's input must match its grammar, and Gemini signs a call's arguments.
        is_free = isinstance(call.get("function"), dict) and not call.get("extra_content")
        parts.append(
            meter.call(field(body, "name"), arguments, str(call.get("id")), slot, replaceable=is_free)
        )
    if legacy := item.get("function_call"):
        parts.append(
            meter.call(field(legacy, "name"), field(legacy, "arguments"), _LEGACY_CALL, replaceable=False)
        )
    return parts
