"""The short text that stands in for a tool's old output or bulky arguments."""

import json
from typing import Any

from ctxkeeper.prompt.layout import Stub
from ctxkeeper.providers.tokens import Count, fitting_length
from ctxkeeper.transcript import Part

WORTH_CLEARING = 40  # tokens saved
_OVERHEAD = 16  # a call's or a result's own frame stays
_LONG_VALUE = 160  # characters
_LONG_LIST = 8


def reference(position: int, number: int) -> str:
    """The name by which the recall tool reopens a result."""
    return f"r{position}.{number}"


def cleared(position: int, number: int, part: Part, count: Count) -> Stub | None:
    if not part.replaceable or part.tokens < WORTH_CLEARING + _OVERHEAD:
        return None
    if part.kind == "result":
        text = f"[Old output cleared to save room: {reference(position, number)}]"
    else:
        try:
            text = json.dumps(_abridged(json.loads(part.text)), ensure_ascii=False)
        except (ValueError, RecursionError):
            return None
    saved = part.tokens - count(text) - count(part.tool) - _OVERHEAD
    return Stub(position, number, text, saved) if saved >= WORTH_CLEARING else None


def clamped(position: int, number: int, part: Part, tokens: int, count: Count) -> Stub | None:
    """A result cut to about that many tokens, with both its ends kept."""
    text = part.text
    marker = (
        f"\n[The middle of these {len(text):,} characters was cut to fit: {reference(position, number)}]\n"
    )
    marker = marker if text else "[This output was too large to send]"
    room = tokens - count(marker) - _OVERHEAD
    start = fitting_length(text, room * 2 // 3, count)
    end = max(start, len(text) - fitting_length(text, room // 3, count, from_end=True))
    text = f"{text[:start]}{marker}{text[end:]}"
    saved = part.tokens - count(text) - _OVERHEAD
    return Stub(position, number, text, saved, clamped=True) if saved > 0 else None


def _abridged(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _abridged(item) for key, item in value.items()}
    if isinstance(value, list):
        rest = [f"[{len(value) - _LONG_LIST} more cleared to save room]"] * (len(value) > _LONG_LIST)
        return [*map(_abridged, value[:_LONG_LIST]), *rest]
    if isinstance(value, str) and len(value) > _LONG_VALUE:
        return f"{value[:60].encode(errors='replace').decode()}… [the rest cleared to save room]"
    return value
