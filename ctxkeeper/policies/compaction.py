"""Chooses when to cut and how deep. `rewriting.cut` carries that out."""

from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field

from ctxkeeper.policies.base import Policy
from ctxkeeper.prompt.view import View
from ctxkeeper.settings import OnOrOff, Settings, Tokens

EARLY = 0.85  # of the budget; past it, a user turn takes the cut that would otherwise fall in a tool loop


class Summarize(Settings):
    """A model-written summary of the archived turns, made only at a cut."""

    model: str | None = None
    """By default, the model of the request."""
    max_tokens: Tokens = 1_000
    """The summary's length. It never takes more than half the room for the archive's record."""


class Compaction(Policy):
    """Keeps every request within the budget by rare, deep cuts: each one costs the prompt cache."""

    name: ClassVar[str] = "compaction"

    keep: float = Field(default=0.25, ge=0.05, le=0.6)
    """The share of the budget that recent turns fill after a cut."""
    keep_tools: Annotated[
        tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
    ] = ()
    """Tools whose calls and output are never cleared. They are still archived with their turn."""
    summarize: Annotated[Summarize | None, OnOrOff] = None
    """Ask a model to summarise what a cut archives. `true`, or its settings."""

    def is_due(self, view: View, size: int) -> bool:
        budget = view.turn.room.budget
        return size > budget or (size > budget * EARLY and _ends_reasoned_loop(view))

    def may_have_acted(self, view: View, end: int) -> bool:
        return view.turn.opening.tokens + view.transcript.starts[end] > view.turn.room.budget * EARLY


def _ends_reasoned_loop(view: View) -> bool:
    """Whether the user has just spoken after tool calls with reasoning, as will likely follow again."""
    requests = view.transcript.requests
    if view.turn.newest.role != "user" or len(requests) < 2:
        return False
    last_turn = view.transcript.messages[requests[-2] : requests[-1]]
    return any(message.opens for message in last_turn) and any(
        message.has("reasoning") for message in last_turn
    )
