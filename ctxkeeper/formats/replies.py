"""What a provider's response says, and how it ended. A response is a dict or an SDK object."""

from enum import Enum, auto
from typing import Any

from ctxkeeper.formats import Api
from ctxkeeper.formats.json import TEXT_TYPES, field


class Ending(Enum):
    FINISHED = auto()
    REPLY_LIMIT = auto()
    FILTERED = auto()
    INCOMPLETE = auto()  # cut off for another reason, such as a full window
    OTHER = auto()  # not cut off, but not known to be finished, such as a paused turn

    @property
    def cut_off(self) -> bool:
        return self not in (Ending.FINISHED, Ending.OTHER)


_CUTS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), Ending.REPLY_LIMIT),
    **dict.fromkeys(("content_filter", "refusal"), Ending.FILTERED),
    "model_context_window_exceeded": Ending.INCOMPLETE,
}
_STATUSES = {None: Ending.FINISHED, "completed": Ending.FINISHED, "incomplete": Ending.INCOMPLETE}


def ending_of(api: Api, response: object) -> Ending:
    if api == "chat":  # compatible servers have many names for a normal end
        return _CUTS.get(field(_choice(response), "finish_reason"), Ending.FINISHED)
    if api == "responses":
        by_status = _STATUSES.get(field(response, "status"), Ending.OTHER)
        return _CUTS.get(field(response, "incomplete_details", "reason"), by_status)
    reason = field(response, "stop_reason")
    return Ending.FINISHED if reason in ("end_turn", "stop_sequence") else _CUTS.get(reason, Ending.OTHER)


def reply_text(api: Api, response: object) -> str:
    """The answer alone, without reasoning, calls or a refusal."""
    if api == "chat":
        content = field(_choice(response), "message", "content")
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    elif api == "responses":
        messages = _of_type(field(response, "output"), "message")
        parts = [part for message in messages for part in field(message, "content") or ()]
    else:
        parts = field(response, "content")
    return "".join(field(part, "text") or "" for part in _of_type(parts, *TEXT_TYPES))


def has_reasoning(api: Api, response: object) -> bool:
    if api == "chat":
        return any(field(_choice(response), "message", key) for key in ("reasoning_content", "reasoning"))
    if api == "responses":
        return bool(_of_type(field(response, "output"), "reasoning"))
    return bool(_of_type(field(response, "content"), "thinking"))


def _choice(response: object) -> Any:
    return next(iter(field(response, "choices") or ()), None)


def _of_type(parts: Any, *types: str) -> list[Any]:
    return [part for part in parts or () if field(part, "type") in types]
