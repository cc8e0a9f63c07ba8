"""The rules by which providers refuse a request, as pure functions of its body and headers."""

import re
from itertools import pairwise

from tests.support.reasoning import (
    Ledger,
    binds_thinking,
    dropped_reasoning,
    is_modified,
    mismatched_thinking,
    sign_reasoning,
    sign_thinking,
)
from tests.support.wire import (
    APIS,
    THINKING,
    blocks,
    canonical,
    count_text,
    count_tokens,
    distance,
    extends,
    history_key,
    items,
    text_of,
    version,
    visible_text,
)

__all__ = [
    "APIS",
    "BINDING_BETA",
    "CLEAR_AT_BETA",
    "Ledger",
    "Refusal",
    "canonical",
    "count_text",
    "count_tokens",
    "distance",
    "extends",
    "history_key",
    "items",
    "overflow",
    "sign_reasoning",
    "sign_thinking",
    "text_of",
    "validate",
    "visible_text",
]

BINDING_BETA = "thinking-binding-controls-2026-08-01"
CLEAR_AT_BETA = "mid-conversation-system-clear-at-2026-08-21"

_ANSWERED_CALLS = {
    *("function_call", "custom_tool_call", "computer_call", "shell_call", "local_shell_call"),
    *("apply_patch_call", "clock_call", "video_read_call", "video_metadata_call", "program"),
}


class Refusal(Exception):
    """A provider's error response. `body` is the JSON that it sends."""

    def __init__(self, message, status=400, **fields):
        super().__init__(message)
        self.status = status
        self.body = {
            "type": "error",
            "error": {"type": "invalid_request_error", "message": message, **fields},
        }


def _require(condition, message):
    if not condition:
        raise Refusal(message)


def validate(api, body, headers=None, *, alternate=False, ledger=None):
    """Raises Refusal, or returns the reasoning that the provider would drop (paths or ids; usually none).

    `alternate` adds the rules of a strict local chat template.
    """
    history = items(api, body)
    server_held = body.get("previous_response_id") or body.get("conversation") or body.get("thread")
    _require(history or server_held, f"{history_key(api)}: at least one message is required")
    _require(all(isinstance(item, dict) for item in history), "each message must be an object")
    if alternate:
        _check_alternation(history)
    if api == "chat":
        _check_chat(history, body.get("model"))
        return []
    if api == "responses":
        _check_responses(history, server_held)
        return dropped_reasoning(body, ledger)
    headers = {name.lower(): value for name, value in (headers or {}).items()}
    betas = {beta.strip() for beta in headers.get("anthropic-beta", "").split(",")}
    betas.update(body.get("anthropic_beta", []))  # Bedrock carries them in the body
    _check_claude_content(body)
    _check_claude_roles(body, betas)
    _check_claude_tools(history, server_held)
    _check_cache_markers(body)
    _check_compaction(history)
    return _check_thinking(body, betas, ledger)


def overflow(server, api, size, window, reply_room=0):
    """The refusal of a prompt of `size` tokens, in the words of `server`."""
    if server == "anthropic":
        return Refusal(f"prompt is too long: {size} tokens > {window} maximum")
    if server == "llama.cpp":
        message = f"request ({size} tokens) exceeds the available context size ({window} tokens)"
        return Refusal(
            message, code=400, type="exceed_context_size_error", n_prompt_tokens=size, n_ctx=window
        )
    if server == "vllm":
        message = (
            f"This model's maximum context length is {window} tokens. However, you requested {reply_room} "
            f"output tokens and your prompt contains at least {window - reply_room + 1} input tokens, "
            f"for a total of at least {window + 1} tokens."
        )
        return Refusal(message, code=400, type="BadRequestError", param="input_tokens")
    message = (
        "Your input exceeds the context window of this model. Please adjust your input and try again."
        if api == "responses"
        else f"This model's maximum context length is {window} tokens. "
        f"However, your messages resulted in {size} tokens. Please reduce the length of the messages."
    )
    return Refusal(message, code="context_length_exceeded", param=history_key(api))


def _check_alternation(history):
    roles = [item.get("role") for item in history]
    _require(not {"system", "developer"} & set(roles[1:]), "System message must be at the beginning.")
    turns = [role for role in roles if role not in ("system", "developer")]
    _require(turns[:1] == ["user"], "Conversation roles must alternate, starting with user.")
    for before, after in pairwise(turns):
        repeated = before == after and after in ("user", "assistant")
        _require(not repeated and (before, after) != ("tool", "user"), "Conversation roles must alternate.")


def _check_chat(messages, model):
    waiting = []
    for i, message in enumerate(messages):
        role, content = message.get("role"), message.get("content")
        known = role in ("system", "developer", "user", "assistant", "tool", "function")
        _require(known, f"messages[{i}].role: unknown role")
        if role == "assistant":
            said = content is not None or any(message.get(k) for k in message.keys() - {"role", "name"})
            _require(said, f"messages[{i}]: an assistant message needs content or tool_calls")
            empty = message.get("tool_calls") == [] and version(model)[0] == "gpt"  # Mistral accepts it
            _require(not empty, f"messages[{i}].tool_calls: empty array")
        else:
            _require(content not in (None, []), f"messages[{i}].content: expected a string or parts")
        for part in blocks(content):
            _require(part.get("type") not in ("input_text", "output_text"), f"messages[{i}]: unknown part")
        if role == "tool":
            _require(
                message.get("tool_call_id") in waiting, f"messages[{i}]: answers no preceding tool_calls"
            )
            waiting.remove(message["tool_call_id"])
        else:
            _require(not waiting, f"messages[{i}]: tool_call_ids did not have response messages: {waiting}")
            waiting = [call.get("id") for call in message.get("tool_calls") or []]
    _require(not waiting, f"tool_call_ids did not have response messages: {waiting}")


def _check_responses(history, server_held):
    waiting, called, reasoning_ids = set(), set(), set()
    for i, item in enumerate(history):
        kind, call_id = item.get("type") or "message", item.get("call_id") or item.get("id")
        following = history[i + 1] if i + 1 < len(history) else None
        if kind == "message":
            _check_responses_message(i, item)
        elif kind in _ANSWERED_CALLS or kind == "tool_search_call":
            called.add(call_id)
            if kind in _ANSWERED_CALLS and not item.get("async"):
                waiting.add(call_id)
        elif kind.removesuffix("_output") in _ANSWERED_CALLS:
            _require(
                server_held or call_id in called, f"No tool call found for output with call_id {call_id}."
            )
            waiting.discard(call_id)
        elif kind == "reasoning":
            reasoning_ids.add(item.get("id"))
            alone = f"Reasoning item '{item.get('id')}' was provided without its required following item."
            _require(following and _from_the_model(following), alone)
        elif kind == "compaction":
            _require(item.get("encrypted_content"), f"input[{i}]: a compaction item needs its content")
        elif kind == "compaction_trigger":
            _require(following is None, f"input[{i}]: compaction_trigger must be the last item")
        # The ids that the fake provider issues name the reasoning item that came with them.
        if needed := re.search(r"_after_(rs_\w+)", item.get("id") or ""):
            alone = f"Item '{item['id']}' was provided without its required 'reasoning' item: '{needed[1]}'."
            _require(server_held or needed[1] in reasoning_ids, alone)
    _require(not waiting, f"No tool output found for function call {sorted(waiting)}.")


def _from_the_model(item):
    return item.get("role") in (None, "assistant") and not (item.get("type") or "").endswith("_output")


def _check_responses_message(i, message):
    role, content = message.get("role"), message.get("content")
    _require(role in ("user", "assistant", "system", "developer"), f"input[{i}].role: unknown role")
    _require(content is not None, f"input[{i}].content: missing")
    wrong = ("text", "input_text" if role == "assistant" else "output_text")
    for part in content if isinstance(content, list) else []:
        _require(part.get("type") not in wrong, f"input[{i}]: a {role} part cannot be {part.get('type')}")


def _check_claude_content(body):
    messages = body["messages"]
    for i, message in enumerate(messages):
        if i == len(messages) - 1 and message.get("role") == "assistant" and not message.get("content"):
            continue
        _require(message.get("content") or message.get("output_config"), f"messages.{i}: empty content")
        # Claude's own cited answers have blocks of whitespace between the citations.
        cited = any(block.get("citations") for block in blocks(message.get("content")))
        for block in blocks(message.get("content")):
            _require(block.get("type") not in (None, "input_text", "output_text"), f"messages.{i}: bad block")
            nested = block.get("content") if block["type"] == "tool_result" else None
            for part in [block, *(nested if isinstance(nested, list) else [])]:
                blank = part.get("type") == "text" and not (part["text"] if cited else part["text"].strip())
                _require(not blank, f"messages.{i}: text content blocks must contain non-whitespace text")


def _ends_in_server_tool(message):
    kind = blocks(message["content"])[-1]["type"] if message.get("content") else ""
    return kind.endswith("_tool_result") or kind in ("server_tool_use", "mcp_tool_use", "compaction")


def _check_claude_roles(body, betas):
    messages = body["messages"]
    family, number = version(body.get("model"))
    first_with_system = {"opus": (4, 8), "fable": (5, 0), "mythos": (5, 0), "sonnet": (5, 5), "haiku": (5, 5)}
    for i, message in enumerate(messages):
        _require(message.get("role") in ("user", "assistant", "system"), f"messages.{i}.role: unknown role")
        if message["role"] != "system":
            continue
        supported = family in first_with_system and number >= first_with_system[family]
        _require(supported, f"messages.{i}: this model does not support the role 'system'")
        follows = i > 0 and (messages[i - 1]["role"] != "assistant" or _ends_in_server_tool(messages[i - 1]))
        _require(follows, f"messages.{i}: a system message must follow a user turn")
        precedes = i + 1 == len(messages) or messages[i + 1].get("role") != "user"
        _require(precedes, f"messages.{i}: a system message must precede an assistant turn or the end")
        if message.get("clear_at"):
            _require(CLEAR_AT_BETA in betas, f"messages.{i}.clear_at: Extra inputs are not permitted")
            plain = all(
                b["type"] == "text" and not b.get("cache_control") for b in blocks(message["content"])
            )
            _require(plain, f"messages.{i}: a message with clear_at holds only text, with no cache_control")
    prefill = messages and messages[-1]["role"] == "assistant" and not _ends_in_server_tool(messages[-1])
    _require(not prefill or number < (4, 6), "This model does not support assistant message prefill.")


def _turns(messages):
    """Each run of messages of one role, merged as Anthropic merges it: (first index, role, blocks)."""
    turns = []
    for i, message in enumerate(messages):
        if not turns or turns[-1][1] != message["role"]:
            turns.append((i, message["role"], []))
        turns[-1][2].extend(blocks(message.get("content")))
    return turns


def _check_claude_tools(messages, server_held):
    waiting, running, on_server, programmatic = set(), set(), set(), False
    for i, role, content in _turns(messages):
        results = [block for block in content if block["type"] == "tool_result"]
        _require(role == "user" or not results, f"messages.{i}: tool_result belongs in a user message")
        _require(content[: len(results)] == results, f"messages.{i}: tool_result blocks must come first")
        if results and (on_server or programmatic):
            _require(
                content == results, f"messages.{i}: only tool_result blocks may follow an open server tool"
            )
        for result in results:
            call_id = result.get("tool_use_id")
            expected = call_id in waiting or call_id in running or (server_held and i == 0)
            _require(expected, f"messages.{i}: unexpected tool_use_id found in tool_result blocks: {call_id}")
            waiting.discard(call_id)
            (running.add if result.get("status") == "running" else running.discard)(call_id)
        _require(not waiting, f"messages.{i}: tool_use ids without tool_result blocks: {sorted(waiting)}")
        calls = [block for block in content if block["type"] == "tool_use"]
        waiting = {call["id"] for call in calls}
        programmatic = any((call.get("caller") or {}).get("type", "direct") != "direct" for call in calls)
        if role == "assistant":
            on_server = {b["id"] for b in content if b["type"] in ("server_tool_use", "mcp_tool_use")}
            on_server -= {block.get("tool_use_id") for block in content}
    _require(not waiting, f"tool_use ids without tool_result blocks: {sorted(waiting)}")


def _check_cache_markers(body):
    content = [block for message in body["messages"] for block in blocks(message.get("content"))]
    holders = [*(body.get("tools") or []), *blocks(body.get("system"))]
    for block in content:
        nested = block.get("content") if block["type"] == "tool_result" else None
        holders += [*(nested if isinstance(nested, list) else []), block]
    marked = [holder for holder in [*holders, body] if holder.get("cache_control")]
    _require(
        len(marked) <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {len(marked)}."
    )
    _require(all(holder.get("type") not in THINKING for holder in marked), "thinking takes no cache_control")
    lifetimes = [holder["cache_control"].get("ttl", "5m") for holder in marked]
    _require(lifetimes == sorted(lifetimes), "a ttl='1h' cache_control must not come after a ttl='5m' one")


def _check_compaction(messages):
    content = [block for message in messages for block in blocks(message.get("content"))]
    signed = [
        i for i, block in enumerate(content) if block["type"] == "compaction" and block.get("signature")
    ]
    _require(signed in ([], [0]), "a signed compaction block must be the first block, and the only one")


def _check_thinking(body, betas, ledger):
    setting = body.get("thinking") or {}
    binding = setting.get("block_binding")
    if binding:
        _require(BINDING_BETA in betas, "thinking.block_binding: Extra inputs are not permitted")
        _require(setting.get("type") not in (None, "disabled"), "block_binding needs thinking to be on")
    replies = [(i, content) for i, role, content in _turns(body["messages"]) if role == "assistant"]
    for i, content in replies:
        _require(not any(map(is_modified, content)), f"messages.{i}: thinking blocks cannot be modified")
    if replies and ledger:
        i, content = replies[-1]
        needed = any(b["type"] == "tool_use" and b["id"] in ledger.calls_after_thinking for b in content)
        kept = any(block["type"] in THINKING for block in content)
        _require(kept or not needed, f"messages.{i}: the thinking of an open tool call must be passed back")
    mismatched = mismatched_thinking(body) if binds_thinking(body.get("model")) else []
    if mismatched and (binding or {}).get("prefix_mismatch_behavior") != "drop_block":
        raise Refusal(
            f"{mismatched[0]}: Invalid `signature` in `thinking` block. "
            "The block is bound to a different conversation."
        )
    return mismatched
