"""What a provider reads in a request: its text, its size and its cacheable prefix.

Like the rest of this package it imports nothing from ctxkeeper, so it can judge the product.
"""

import json
import re
from functools import lru_cache

import tiktoken

APIS = ("chat", "responses", "messages")
THINKING = ("thinking", "redacted_thinking")
MEDIA_TOKENS = 85  # flat: the judge only has to keep base64 from counting as text
MESSAGE_TOKENS = 3

_MEDIA = {
    "image",
    "image_url",
    "input_image",
    "input_audio",
    "file",
    "input_file",
    "document",
    "document_url",
}
_UNREAD = {
    *("type", "role", "id", "call_id", "tool_call_id", "tool_use_id", "status", "phase", "clear_at"),
    *("signature", "encrypted_content", "encrypted_index", "fingerprint", "extra_content"),
    *("cache_control", "prompt_cache_breakpoint", "annotations", "citations"),
}
_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_TEXT_TYPES = ("text", "input_text", "output_text")


def history_key(api):
    return "input" if api == "responses" else "messages"


def items(api, body):
    """The request's messages, or its input items."""
    history = body.get(history_key(api)) or []
    return [{"role": "user", "content": history}] if isinstance(history, str) else history


def blocks(content):
    """Content as a list of blocks, however it was spelt."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def version(model):
    """The family and version in a model's name, such as ("opus", (5, 6)) or ("gpt", (6, 0))."""
    found = re.search(r"(opus|sonnet|haiku|fable|mythos|gpt)-(\d{1,2})(?:[-.](\d)(?!\d))?(?!\d)", model or "")
    return (found[1], (int(found[2]), int(found[3] or 0))) if found else ("", (0, 0))


def is_gpt_6_2_or_later(model):
    family, number = version(model)
    return family == "gpt" and number >= (6, 2)


def rendered(api, body):
    """The messages that the model reads, in order, the system prompt among them."""
    history = items(api, body)
    if api == "responses" and body.get("instructions"):
        instructions = [{"role": "system", "content": body["instructions"]}]
        return history + instructions if is_gpt_6_2_or_later(body.get("model")) else instructions + history
    if api == "messages":
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        return system + _without_cleared(_since_compaction(history))
    return history


def _since_compaction(messages):
    for index in reversed(range(len(messages))):
        if any(block.get("type") == "compaction" for block in blocks(messages[index].get("content"))):
            return messages[index:]
    return messages


def _without_cleared(messages):
    last_user = max((i for i, message in enumerate(messages) if message.get("role") == "user"), default=0)
    return [m for i, m in enumerate(messages) if i > last_user or m.get("clear_at") != "next_user_message"]


def _pieces(value):
    """Each text that the model reads in `value`, and None for each piece of media."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for entry in value:
            yield from _pieces(entry)
    elif isinstance(value, dict):
        kind = value.get("type")
        if kind == "document" and value.get("source", {}).get("type") == "text":
            yield value["source"]["data"]
        elif isinstance(kind, str) and kind in _MEDIA:
            yield None
        elif kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
            yield value.get("name", "")
            yield json.dumps(value.get("input"), ensure_ascii=False)
        elif kind not in ("redacted_thinking", "image_generation_call"):
            for key, entry in value.items():
                if key not in _UNREAD:
                    yield from _pieces(entry)


def text_of(value):
    """The text of one message, item or block."""
    return "\n".join(piece for piece in _pieces(value) if piece)


def visible_text(api, body):
    """All that the model reads, in order, apart from the tool definitions."""
    return text_of(rendered(api, body))


@lru_cache(maxsize=16_384)
def count_text(text):
    encoding = tiktoken.get_encoding("o200k_base")
    step = 20_000  # the encoder is quadratic in a run with no spaces
    return sum(len(encoding.encode_ordinary(text[at : at + step])) for at in range(0, len(text), step))


def count_message(message):
    return MESSAGE_TOKENS + sum(MEDIA_TOKENS if p is None else count_text(p) for p in _pieces(message))


def count_tokens(api, body):
    """The prompt's size in o200k_base tokens."""
    tools = sum(count_text(json.dumps(tool, separators=(",", ":"))) for tool in body.get("tools") or [])
    return tools + sum(map(count_message, rendered(api, body)))


def distance(api, body, text):
    """Tokens from the start of the newest copy of `text` to the request's end; None if there is no copy."""
    after = 0
    for message in reversed(rendered(api, body)):
        whole = text_of(message)
        if text in whole:
            return after + count_text(whole[whole.rindex(text) :])
        after += count_message(message)
    return None


def _plain(value):
    if isinstance(value, list):
        return [_plain(entry) for entry in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in _TEXT_TYPES and "text" in value:
        return value["text"]
    plain = {key: _plain(entry) for key, entry in value.items() if entry is not None and key not in _MARKERS}
    for key in ("content", "output"):
        if isinstance(plain.get(key), str):
            plain[key] = [plain[key]]
    if plain.get("type") == "message":
        del plain["type"]
    return plain


def fingerprint(value):
    """One spelling for values that differ only in cache markers, nulls, key order or string against block."""
    return json.dumps(_plain(value), sort_keys=True)


def canonical(api, body):
    """The cacheable prompt as comparable strings: tools and system prompt, then one for each message.

    Anthropic merges neighbours of the same role, so there it is one for each block.
    """
    tools = body.get("tools") or []
    if api == "messages":
        head = fingerprint([tools, blocks(body.get("system"))])
        return [head, *(fingerprint([m["role"], b]) for m in body["messages"] for b in blocks(m["content"]))]
    instructions = None if is_gpt_6_2_or_later(body.get("model")) else body.get("instructions")
    return [fingerprint([tools, instructions]), *map(fingerprint, items(api, body))]


def extends(api, earlier, later):
    """Whether `later` only appends to `earlier`, so that the cached prefix survives."""
    prefix = canonical(api, earlier)
    return canonical(api, later)[: len(prefix)] == prefix
