"""What holds for one request, however it is laid out. Every size here is in our own tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ctxkeeper.facts import Fact, Pins
from ctxkeeper.lazy import cached_property
from ctxkeeper.prompt import budget
from ctxkeeper.prompt.blocks import Place
from ctxkeeper.prompt.budget import Room
from ctxkeeper.prompt.layout import Cut, Layout
from ctxkeeper.prompt.question import Ends, query_of, questions
from ctxkeeper.prompt.quoter import Quoter
from ctxkeeper.prompt.ruler import Opening, Ruler
from ctxkeeper.providers.models import Profile
from ctxkeeper.providers.tokens import Count
from ctxkeeper.transcript import Message, Transcript

if TYPE_CHECKING:
    from ctxkeeper.retrieval.index import Index


FRAME_TOKENS = 56  # the most that a block of ours costs before its first line


@dataclass(frozen=True)
class Turn:
    transcript: Transcript
    anchor: int  # the position of the newest user message or tool result
    offset: int  # how many early messages the app has stopped sending
    opening: Opening
    room: Room
    profile: Profile
    quoter: Quoter
    pins: Pins
    pinned: tuple[Fact, ...]
    captured: Sequence[Fact]  # oldest first; forgotten ones are still among them
    index: "Index | None"  # None until the history is long enough to search
    notes: dict[str, Any] = field(default_factory=dict)  # what a policy works out once for all layouts

    @property
    def count(self) -> Count:
        return self.quoter.count

    @cached_property
    def newest(self) -> Message:
        return self.transcript.messages[self.anchor]

    @property
    def is_user_turn(self) -> bool:
        return self.newest.role == "user" or self.newest.has("text")

    @cached_property
    def takes_insertion(self) -> bool:
        is_allowed = self.profile.user_after_tool or self.newest.role != "tool"
        return is_allowed and self.transcript.takes_insertion(self.anchor)

    @cached_property
    def unanswered_from(self) -> int:
        """The position after the last reply that precedes the newest input."""
        messages = self.transcript.messages
        return next((at + 1 for at in reversed(range(self.anchor)) if messages[at].role == "assistant"), 0)

    @cached_property
    def trailing(self) -> int:
        """The tokens of the app's that the model reads after the newest input."""
        return self.transcript.tokens - self.transcript.starts[self.anchor + 1] + self.opening.trailing

    @cached_property
    def pinned_tokens(self) -> int:
        """The most that a block of all pinned facts takes."""
        lines = (self.quoter.line(f"{fact.key}: {fact.text}", "app", None) for fact in self.pinned)
        return sum(line.tokens for line in lines) + FRAME_TOKENS * bool(self.pinned)

    @cached_property
    def reach(self) -> int:
        """Δ*; or, when the app's trailing text leaves no room within it, the nearest that can be had."""
        delta_star = self.room.delta_star
        is_crowded = (
            self.trailing > delta_star // 2 and self.trailing + self.pinned_tokens + FRAME_TOKENS > delta_star
        )
        return self.trailing + delta_star // 2 if is_crowded else delta_star

    @cached_property
    def questions(self) -> Ends:
        return questions(self.newest.user_text)

    @cached_property
    def query(self) -> str:
        return query_of(self.newest.user_text)

    @cached_property
    def side(self) -> Place:
        """Our text leaves the user's words last, unless they would push it out of Δ* or imitate it."""
        needed = max(self.room.delta_star * (1 - budget.LONG_MESSAGE), self.pinned_tokens)
        is_long = self.trailing + self.newest.tokens + needed > self.reach
        return "after" if is_long or self.newest.role != "user" or self.newest.has("echo") else "before"

    @cached_property
    def untouched(self) -> Layout:
        """The layout of the request as the app sent it."""
        return Layout.after(Cut(start=self.offset))

    def ruler(self, layout: Layout) -> Ruler:
        transcript = self.transcript
        return Ruler(
            transcript.messages, transcript.starts, transcript.floor, self.opening, layout, self.count
        )
