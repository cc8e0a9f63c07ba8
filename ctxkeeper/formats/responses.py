"""OpenAI Responses."""

from typing import Any

from ctxkeeper.formats.base import Format, Request, role_of, whole_number
from ctxkeeper.formats.json import Json, field
from ctxkeeper.formats.meter import Meter, blocks_of
from ctxkeeper.transcript import Message, Part

_CONTROLS = (
    *("additional_tools", "configuration_update", "reasoning_deadline", "current_time_reminder"),
    *("compaction_trigger", "mcp_list_tools"),
)
_REFERENCE_TOKENS = 150  # the server holds the item, so its size is anyone's guess
_PLAIN_OUTPUTS = ("function_call_output", "custom_tool_call_output")


class Responses(Format):
    api = "responses"
    history_key = "input"
    text_type = "input_text"
    system_key = "instructions"
    schema_keys = ("tools", "text")
    reply_keys = ("max_output_tokens",)
    server_state_keys = ("previous_response_id", "conversation")
    splits_replies = True

    def items(self, request: Request) -> list[Any]:
        items = request.get("input")
        if isinstance(items, str):
            return [self.message("user", items)]
        return [] if items is None and "messages" not in request else super().items(request)

    def provider_compacts(self, request: Request) -> bool:
        return bool(request.get("context_management"))

    def read(self, item: Json, meter: Meter) -> Message:
        kind = str(item.get("type") or ("item_reference" if set(item) - {"type"} == {"id"} else "message"))
        if kind == "message":
            role = role_of(item)
            parts = tuple(meter.content(item.get("content")))
            return Message(role, parts, needs_reasoning=role == "assistant" and bool(item.get("id")))
        if kind in _CONTROLS:
            return Message("system", (meter.opaque(item),), control=True, sealed=kind == "compaction_trigger")
        if kind == "reasoning":
            return Message("assistant", (meter.opaque(item, kind="reasoning"),))
        if kind == "item_reference":
            return Message("assistant", (Part("other", _REFERENCE_TOKENS, guessed=_REFERENCE_TOKENS),))
        if kind == "mcp_approval_response":
            return Message(
                "tool", (meter.opaque(item),), closes=(str(item.get("approval_request_id")),), sealed=True
            )
        call_id = str(
            item.get("call_id") or (item.get("id") if kind == "mcp_approval_request" else None) or ""
        )
        if kind.endswith("_output"):
            return _output(item, kind, call_id or str(item.get("id")), meter)
        return _model_item(item, kind, call_id, meter)

    def prompt_tokens(self, response: object) -> int | None:
        usage = field(response, "usage") or field(response, "response", "usage")
        return whole_number(field(usage, "input_tokens"))

    def with_stub(self, item: Json, part: Part, text: str) -> Json:
        if item.get("type") == "shell_call_output" and isinstance(item["output"], list):
            return {**item, "output": [{**item["output"][-1], "stdout": text, "stderr": ""}]}
        if part.kind == "result":
            return {**item, "output": self.stub_content(item.get("output"), text)}
        return {**item, "arguments": text}

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {
            "type": "function",
            "name": name,
            "description": description,
            "parameters": schema,
            "strict": False,
        }


def _output(item: Json, kind: str, call_id: str, meter: Meter) -> Message:
    output = item.get("output")
    if kind == "shell_call_output" and isinstance(output, list) and blocks_of(output, "output"):
        output = "\n".join(
            str(run[stream]) for run in output for stream in ("stdout", "stderr") if run.get(stream)
        )
    if kind in _PLAIN_OUTPUTS or (kind.endswith("_call_output") and isinstance(output, str)):
        part = meter.result(output, call_id, failed=item.get("status") == "failed")
    else:
        part = meter.opaque(item)
    # A hosted tool's output is part of the model's reply, not the app's answer to it.
    return Message("assistant" if item.get("execution") == "server" else "tool", (part,), closes=(call_id,))


def _model_item(item: Json, kind: str, call_id: str, meter: Meter) -> Message:
    if kind in ("function_call", "custom_tool_call"):
        arguments = item.get("arguments") or item.get("input")
        part = meter.call(item.get("name"), arguments, call_id, replaceable=kind == "function_call")
    else:
        part = meter.opaque(item)
    return Message(
        "assistant",
        (part,),
        opens=(call_id,) if call_id else (),
        background=(call_id,) if call_id and item.get("async") else (),
        compacts=kind == "compaction",
        needs_reasoning=bool(item.get("id")),
    )
