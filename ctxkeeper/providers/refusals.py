"""Reads the two refusals that a corrected retry can mend."""

import re
from dataclasses import dataclass

from ctxkeeper.text import as_text

_OVERFLOW = re.compile(
    r"context_length_exceeded|prompt is too long|maximum context length|exceed_context_size"
    r"|exceeds? (?:the )?(?:available )?context (?:size|window|limit|length)|maximum model length",
    re.IGNORECASE,
)
_NUMBER = r"\D{1,6}(\d[\d,]*\d)"
_LIMIT = re.compile(
    rf"(?:maximum context length is|maximum model length of|tokens >|configured limit of|n_ctx|\+ \d+ >){_NUMBER}"
)
# vLLM's "at least N" is its allowance plus one, and so is not among these.
_SIZE = re.compile(rf"(?:prompt is too long|messages resulted in|n_prompt_tokens){_NUMBER}")
_MISMATCH = "bound to a different conversation"


@dataclass(frozen=True, slots=True)
class Overflow:
    window: int | None
    prompt_tokens: int | None


class Mismatch:
    """A thinking block was not signed over the history that precedes it."""


def diagnose(error_body: object) -> Overflow | Mismatch | None:
    text = as_text(error_body) if isinstance(error_body, dict | list) else str(error_body)
    if _MISMATCH in text:
        return Mismatch()
    return Overflow(_number(_LIMIT, text), _number(_SIZE, text)) if _OVERFLOW.search(text) else None


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(found[1].replace(",", "")) if found else None
