"""Signs reasoning to the prompt before it, and finds the reasoning whose prompt has changed since.

A signature that this module did not write is foreign, and always passes.
"""

import hashlib
from dataclasses import dataclass, field

from tests.support.wire import THINKING, blocks, canonical, fingerprint, is_gpt_6_2_or_later, items, version

_OURS = "fake."


@dataclass
class Ledger:
    """What a provider remembers of its replies. Without one, the two rules that need it are not applied."""

    calls_after_thinking: set = field(default_factory=set)  # ids of tool calls
    prompts: dict = field(default_factory=dict)  # by signature: a hash of each item before that reasoning


def _digest(text):
    return hashlib.sha1(text.encode(errors="surrogatepass")).hexdigest()[:16]


def binds_thinking(model):
    family, number = version(model)
    return family not in ("", "gpt") and number >= ((5, 1) if family in ("fable", "mythos") else (5, 5))


def _walk_thinking(body):
    """The paths of mismatched blocks, the valid signatures, and the digest of all but the thinking."""
    prefix = _digest(fingerprint([body.get("tools") or [], blocks(body.get("system"))]))
    mismatched, valid = [], []
    for i, message in enumerate(body["messages"]):
        for j, block in enumerate(blocks(message["content"])):
            if block["type"] not in THINKING:
                prefix = _digest(prefix + fingerprint([message["role"], block]))
            elif block.get("signature", "").startswith(_OURS):
                _, signed_prefix, previous, seen, _ = block["signature"].split(".")
                # Earlier thinking may be missing from the start, but not from the middle, nor come back.
                unbroken = not valid or (_digest(valid[-1]) == previous and len(valid) <= int(seen))
                if signed_prefix == prefix and unbroken:
                    valid.append(block["signature"])
                else:
                    mismatched.append(f"messages.{i}.content.{j}")
    return mismatched, valid, prefix


def sign_thinking(body, text):
    """The thinking block with which Claude would open its reply to `body`."""
    _, valid, prefix = _walk_thinking(body)
    previous = _digest(valid[-1]) if valid else ""
    signature = f"{_OURS}{prefix}.{previous}.{len(valid)}.{_digest(text)}"
    return {"type": "thinking", "thinking": text, "signature": signature}


def mismatched_thinking(body):
    """Paths, such as "messages.1.content.0", of the thinking that is bound to another prefix."""
    return _walk_thinking(body)[0]


def is_modified(block):
    signature = block.get("signature", "")
    return signature.startswith(_OURS) and not signature.endswith(_digest(block.get("thinking", "")))


def _settings(body):
    text_format = (body.get("text") or {}).get("format")
    return _digest(fingerprint([body.get("tools") or [], text_format, body.get("safety_identifier")]))


def _item_hashes(body):
    return [_digest(entry) for entry in canonical("responses", body)[1:]]


def sign_reasoning(body, ledger=None):
    """The `encrypted_content` of the reasoning item with which GPT would open its reply to `body`."""
    hashes = _item_hashes(body)
    signature = f"{_OURS}{_settings(body)}.{_digest(''.join(hashes))}"
    if ledger is not None:
        ledger.prompts[signature] = "".join(hashes)
    return signature


def dropped_reasoning(body, ledger=None):
    """Ids of the reasoning items dropped in silence, as something before them was edited or added."""
    signed = [
        (index, item)
        for index, item in enumerate(items("responses", body))
        if item.get("type") == "reasoning" and (item.get("encrypted_content") or "").startswith(_OURS)
    ]
    if not signed or not is_gpt_6_2_or_later(body.get("model")):
        return []
    hashes, settings, dropped = _item_hashes(body), _settings(body), []
    for index, item in signed:
        _, signed_settings, signed_prompt = item["encrypted_content"].split(".")
        original = ledger.prompts.get(item["encrypted_content"], "") if ledger else ""
        intact = signed_prompt == _digest("".join(hashes[:index])) or _only_deletions(
            original, hashes[:index]
        )
        if signed_settings != settings or not intact:
            dropped.append(item["id"])
    return dropped


def _only_deletions(original, hashes):
    at = 0
    for item_hash in hashes:
        at = original.find(item_hash, at) + 1
        if not at:
            return False
    return True
