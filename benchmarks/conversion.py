"""Chat Completions histories in the other two formats."""

import json


def to_format(api, message):
    """The items that stand for one user, assistant or tool message."""
    role, text, calls = message["role"], message.get("content") or "", message.get("tool_calls") or []
    if api == "chat":
        return [message]
    if role == "user":
        return [{"role": "user", "content": text}]
    if api == "responses":
        if role == "tool":
            return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": text}]
        said = [{"role": "assistant", "content": text}] if text or not calls else []
        return said + [{"type": "function_call", "call_id": call["id"], **call["function"]} for call in calls]
    if role == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}
        return [{"role": "user", "content": [result]}]
    said = (
        [{"type": "text", "text": text if text.strip() else "(no reply)"}]
        if text.strip() or not calls
        else []
    )
    used = [
        {
            "type": "tool_use",
            "id": call["id"],
            "name": call["function"]["name"],
            "input": json.loads(call["function"]["arguments"]),
        }
        for call in calls
    ]
    return [{"role": "assistant", "content": said + used}]


def append(api, history, message):
    """Anthropic wants the results of one reply's calls in one message."""
    items = to_format(api, message)
    if api == "messages" and message["role"] == "tool" and history[-1]["role"] == "user":
        history[-1] = {"role": "user", "content": history[-1]["content"] + items[0]["content"]}
    else:
        history += items
