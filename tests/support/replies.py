"""A scripted reply, and its spelling in each API, whole or as a stream."""

import json
import re
import threading
import uuid
from dataclasses import dataclass, field

from tests.support.contract import count_text, sign_reasoning, sign_thinking


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


@dataclass
class ToolCall:
    name: str
    arguments: dict = field(default_factory=dict)
    id: str = field(default_factory=lambda: _new_id("call"))


@dataclass
class Reply:
    text: str = ""
    tool_calls: list = field(default_factory=list)
    thinking: str | None = None  # signed to the request; Chat Completions has none
    cut_off: bool = False  # ends at the token limit
    error: Exception | None = None  # a Refusal, sent instead of the reply
    error_in_stream: bool = False  # the status is 200, and `error` arrives as an event
    break_stream: bool = False  # the connection drops after the first piece of text
    pause: threading.Event | None = None  # a stream waits for it after its first text; a whole reply, before


def whole(api, body, reply, prompt_tokens, dropped, ledger):
    """The response's JSON. `prompt_tokens` is None for a server that reports no usage."""
    spell = {"chat": _chat, "responses": _responses, "messages": _messages}[api]
    response = spell(body, reply, dropped, ledger)
    if prompt_tokens is not None:
        response["usage"] = _usage(api, prompt_tokens, count_text(reply.text))
    return response


def history_items(api, response):
    """What an app appends to its history for `response`, which is JSON or an SDK object."""
    if not isinstance(response, dict):
        response = response.model_dump(mode="json", exclude_none=True, warnings=False)
    if api == "chat":
        return [response["choices"][0]["message"]]
    return (
        response["output"] if api == "responses" else [{"role": "assistant", "content": response["content"]}]
    )


def tool_results(api, outputs):
    """What an app appends to its history to answer calls; `outputs` maps each call's id to a text."""
    if api == "chat":
        return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in outputs.items()]
    if api == "responses":
        return [
            {"type": "function_call_output", "call_id": id, "output": text} for id, text in outputs.items()
        ]
    results = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in outputs.items()]
    return [{"role": "user", "content": results}]


def _usage(api, prompt, output):
    if api == "chat":
        return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    usage = {"input_tokens": prompt, "output_tokens": output}
    if api == "messages":
        return {**usage, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    return {
        **usage,
        "total_tokens": prompt + output,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }


def _chat(body, reply, dropped, ledger):
    message = {"role": "assistant", "content": reply.text or (None if reply.tool_calls else "")}
    if reply.tool_calls:
        message["tool_calls"] = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.name, "arguments": json.dumps(c.arguments)},
            }
            for c in reply.tool_calls
        ]
    finish = "length" if reply.cut_off else "tool_calls" if reply.tool_calls else "stop"
    return {
        "id": _new_id("chatcmpl"),
        "object": "chat.completion",
        "created": 1,
        "model": body.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
    }


def _responses(body, reply, dropped, ledger):
    output, suffix = [], ""
    if reply.thinking is not None:
        summary = [{"type": "summary_text", "text": reply.thinking}] if reply.thinking else []
        signature = sign_reasoning(body, ledger)
        output.append(
            {"type": "reasoning", "id": _new_id("rs"), "summary": summary, "encrypted_content": signature}
        )
        suffix = f"_after_{output[0]['id']}"
    if reply.text or not reply.tool_calls:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        message = {"type": "message", "id": _new_id("msg") + suffix, "role": "assistant", "content": content}
        output.append({**message, "status": "completed"})
    for call in reply.tool_calls:
        item = {"type": "function_call", "id": _new_id("fc") + suffix, "call_id": call.id, "name": call.name}
        output.append({**item, "arguments": json.dumps(call.arguments), "status": "completed"})
    return {
        "id": _new_id("resp"),
        "object": "response",
        "created_at": 1,
        "model": body.get("model"),
        "status": "incomplete" if reply.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "input_transformations": [
            {"type": "reasoning", "id": id, "action": "removed", "reason": "prefix_mismatch"}
            for id in dropped
        ],
    }


def _messages(body, reply, dropped, ledger):
    content = [] if reply.thinking is None else [sign_thinking(body, reply.thinking)]
    remember = ledger.calls_after_thinking.add if content else ledger.calls_after_thinking.discard
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for call in reply.tool_calls:
        content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
        remember(call.id)
    response = {
        "id": _new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": body.get("model"),
        "content": content,
        "stop_reason": "max_tokens" if reply.cut_off else "tool_use" if reply.tool_calls else "end_turn",
        "stop_sequence": None,
    }
    if dropped:
        response["input_transformations"] = [
            {"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"}
            for path in dropped
        ]
    return response


def events(api, body, response):
    """`response` as stream events, its text a word at a time."""
    if api == "chat":
        return list(_chat_events(response, (body.get("stream_options") or {}).get("include_usage")))
    if api == "messages":
        return list(_messages_events(response))
    return [{**event, "sequence_number": n} for n, event in enumerate(_responses_events(response))]


def carries_text(event):
    if "choices" in event:
        return any(choice["delta"].get("content") for choice in event["choices"])
    delta = event.get("delta")
    return event["type"] == "response.output_text.delta" or (isinstance(delta, dict) and "text" in delta)


def _words(text):
    return re.findall(r"\s*\S+|\s+", text or "")


def _chat_events(response, include_usage):
    head = {"id": response["id"], "object": "chat.completion.chunk", "created": 1, "model": response["model"]}
    choice = response["choices"][0]
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"content": word} for word in _words(choice["message"]["content"])]
    deltas += [
        {"tool_calls": [{"index": i, **c}]} for i, c in enumerate(choice["message"].get("tool_calls", []))
    ]
    for delta in deltas:
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if include_usage and "usage" in response:
        yield {**head, "choices": [], "usage": response["usage"]}


def _responses_events(response):
    yield {
        "type": "response.created",
        "response": {**response, "status": "in_progress", "output": [], "usage": None},
    }
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        unfilled = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield {"type": "response.output_item.added", "output_index": index, "item": {**item, **unfilled}}
        if item["type"] == "message":
            part, at = item["content"][0], {**at, "content_index": 0}
            yield {"type": "response.content_part.added", **at, "part": {**part, "text": ""}}
            for word in _words(part["text"]):
                yield {"type": "response.output_text.delta", **at, "delta": word, "logprobs": []}
            yield {"type": "response.output_text.done", **at, "text": part["text"], "logprobs": []}
            yield {"type": "response.content_part.done", **at, "part": part}
        elif item["type"] == "function_call":
            yield {"type": "response.function_call_arguments.delta", **at, "delta": item["arguments"]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _messages_events(response):
    usage = response.get("usage", {"input_tokens": 0, "output_tokens": 0})  # the SDK needs the field
    start = {**response, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 0}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(response["content"]):
        if block["type"] == "text":
            unfilled, deltas = (
                {"text": ""},
                [{"type": "text_delta", "text": w} for w in _words(block["text"])],
            )
        elif block["type"] == "thinking":
            unfilled = {"thinking": "", "signature": ""}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in unfilled]
        else:
            unfilled = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **unfilled}}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": response["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}
