"""What a turn gives back, or raises."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ctxkeeper.errors import ConflictError, CtxKeeperError
from ctxkeeper.formats.json import Json
from ctxkeeper.report import Report


class ReplyError(CtxKeeperError):
    """The provider's answer failed or broke off, in a way that its SDK does not raise."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    input: str = field(repr=False)
    """The arguments as the model wrote them: JSON, or a custom tool's free text."""
    is_custom: bool = field(default=False, repr=False)

    @property
    def arguments(self) -> dict[str, Any]:
        """The parsed arguments. Raises `ValueError` if the model did not write a JSON object."""
        arguments = json.loads(self.input or "{}")
        if not isinstance(arguments, dict):
            raise ValueError(f"The arguments of {self.name} must be a JSON object.")
        return arguments


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    raw: Any = field(repr=False)
    """The SDK's own object for the turn's last response."""
    report: Report = field(repr=False)
    """What ctxkeeper did to the turn's last request."""
    tool_calls: tuple[ToolCall, ...] = ()
    """The calls that the app is to answer, with `tool_results=`."""
    cut_off: bool = False
    """It ended at a token limit or a content filter."""
    saved: bool = True
    """False if the store failed. The session keeps the turn, and saves it when it can."""

    def __str__(self) -> str:
        return self.text


class TurnConflictError(ConflictError):
    """Another writer, or a delete, came first. What could not join the history is here."""

    def __init__(self, message: str, items: Sequence[Json] = ()) -> None:
        super().__init__(message)
        self.items = list(items)
        self.reply: Reply | None = None
