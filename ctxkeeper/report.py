"""What ctxkeeper did to one request, and where each fact stands in it.

Sizes are in the provider's tokens, as far as reported usage has corrected our count. A position is an
index into the request's own list of messages or items, as the app sent it.
"""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from ctxkeeper.facts import FactKind
from ctxkeeper.lazy import cached_property
from ctxkeeper.prompt.layout import CutAction

Action = Literal["insert", CutAction]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class FactStatus(_Record):
    key: str
    text: str = Field(repr=False)
    kind: FactKind
    turn: int | None
    """When the user said it."""
    before: int | None
    """Its distance in the request as the app sent it; None if it was not there."""
    after: int | None
    """Its distance in the request that left; None if it is not there."""
    why_not: str | None
    """Why it is out of reach; None if it is within Δ*."""

    @property
    def in_reach(self) -> bool:
        return self.why_not is None


class Edit(_Record):
    """One change that this request made. Earlier requests' changes are replayed, and not listed again."""

    policy: str
    action: Action
    reason: str
    tokens: int = 0
    """Added, or removed if negative."""
    messages: int = 0
    """How many messages it archived, cleared, clamped or settled."""
    text: str = Field(default="", repr=False)
    """What it inserted."""


class Segment(_Record):
    """One stretch of the request that left, or of the history that it left out."""

    kind: Literal["opening", "original", "inserted", "cleared", "archived"]
    tokens: int
    """Its size on the wire; for archived history, the size that it had."""
    position: int | None = None
    source: str = ""
    """The role of a message, or the policy that made an insertion."""
    is_new: bool = False
    """Not part of the prefix that the previous request left in the cache."""


class Decay(_Record):
    """How much of a request of t tokens lies beyond Δ*."""

    tokens: int
    """D(t) = max(0, t − Δ*)."""
    share: float
    """F(t) = D(t) / t."""

    @classmethod
    def of(cls, size: int, delta_star: int) -> "Decay":
        beyond = max(0, size - delta_star)
        return cls(tokens=beyond, share=beyond / size if size else 0.0)


class Report(_Record):
    api: str
    model: str
    conversation: str | None
    outcome: Literal["unchanged", "rewritten", "passed_through"]
    report_only: bool = False
    """The request left as it came; the rest describes what would have been sent."""
    turn: int = 0
    delta_star: int
    max_prompt_tokens: int
    tokens_in: int = 0
    tokens_out: int = 0
    inserted_tokens: int = 0
    """All our text on the wire, earlier turns' included."""
    prefix_kept: bool = True
    """Whether this request still begins with the previous one, as the prompt cache needs."""
    cut: str | None = None
    """Why this request rewrote what was already sent, if it did."""
    edits: tuple[Edit, ...] = ()
    notes: tuple[str, ...] = ()
    """What was left undone by design."""
    degraded: tuple[str, ...] = ()
    """What failed or was not ready."""

    # A long chat has thousands of facts and segments, which most callers never read.
    measure_facts: Callable[[], tuple[FactStatus, ...]] = Field(default=tuple, exclude=True, repr=False)
    measure_segments: Callable[[], tuple[Segment, ...]] = Field(default=tuple, exclude=True, repr=False)

    @computed_field(repr=False)  # type: ignore[prop-decorator]
    @cached_property
    def facts(self) -> tuple[FactStatus, ...]:
        return self.measure_facts()

    @cached_property
    def segments(self) -> tuple[Segment, ...]:
        """A map of the request, in wire order."""
        return self.measure_segments()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def decay_in(self) -> Decay:
        return Decay.of(self.tokens_in, self.delta_star)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def decay_out(self) -> Decay:
        return Decay.of(self.tokens_out, self.delta_star)

    def fact(self, key: str) -> FactStatus:
        return {fact.key: fact for fact in self.facts}[key]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        measured = {
            "facts": self.facts,
            "segments": self.segments,
            "measure_facts": tuple,
            "measure_segments": tuple,
        }
        return {**state, "__dict__": {**state["__dict__"], **measured}}
