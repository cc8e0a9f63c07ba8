"""What a policy sees of one turn. Every size here is in our own tokens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ctxkeeper.facts import Fact, Pins
from ctxkeeper.lazy import cached_property
from ctxkeeper.prompt import blocks, budget
from ctxkeeper.prompt.blocks import Block, Line, Place
from ctxkeeper.prompt.budget import Room
from ctxkeeper.prompt.layout import Cut, Layout
from ctxkeeper.prompt.question import Ends, questions
from ctxkeeper.prompt.quoter import Quoter
from ctxkeeper.prompt.ruler import Copies, Opening, Ruler
from ctxkeeper.providers.models import Profile
from ctxkeeper.providers.tokens import Count, fitting_length
from ctxkeeper.text import digest
from ctxkeeper.transcript import Message, Span, Transcript

if TYPE_CHECKING:
    from ctxkeeper.retrieval.index import Index

BLOCK_OVERHEAD = 5  # the separator before a block, or the frame of a message that holds only it
FRAME_TOKENS = 56  # the most that a block of ours costs before its first line
LABEL_TOKENS = 14
QUERY_CHARACTERS = 2_000
DISTINCTIVE_WORDS = 4  # a shorter value can turn up in the history by chance


@dataclass(frozen=True)
class Turn:
    """What holds for one request, however it is laid out."""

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
    takes_insertion: bool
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
        """What the newest message is about: all of a short one, or the question of a long one."""
        text = self.newest.user_text.strip()
        if len(text) <= QUERY_CHARACTERS:
            return text
        half = QUERY_CHARACTERS // 2
        return " ".join(dict.fromkeys(filter(None, self.questions))) or f"{text[:half]} {text[-half:]}"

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


class View:
    """A turn on one layout. Distances allow for all that this turn is about to insert."""

    def __init__(self, turn: Turn, ruler: Ruler, pushed: int = 0, draft: Sequence[Block] = ()) -> None:
        self.turn = turn
        self.transcript = turn.transcript
        self.ruler = ruler
        self.delta_star = turn.room.delta_star
        self.count = turn.count
        self.draft = draft  # what all policies proposed in the round before this one
        self._pushed = pushed
        self._reach = turn.reach
        self.spare = turn.reach - turn.trailing - turn.newest.tokens * (turn.side == "before")
        """The part of Δ* that no policy has taken on this turn."""
        self._accepted = Copies()
        self.near_from = ruler.first_within(self._reach - pushed)
        """Earlier messages are beyond Δ*, later ones are within it, and this one may straddle it."""

    def is_near(self, span: Span) -> bool:
        """Whether these words, or a copy, will be within Δ* in the request that leaves."""
        position, layout = span.message, self.ruler.layout
        if self.is_wholly_far(position):
            return False
        if position > self.near_from and span[:2] not in layout.stubbed:
            return True
        if position == self.turn.anchor and self.turn.side == "before":
            return True
        if position in (self.near_from, layout.cut.lead) and self._within(self.ruler.distance(span)):
            return True
        return self._within(self._copies.distance(span)) or self._within(self._accepted.distance(span))

    def is_wholly_far(self, position: int) -> bool:
        """A quick test that no word of that message will be within Δ*, itself or as a copy."""
        is_quoted = position in self._copies.quotes or position in self._accepted.quotes
        return position < self.near_from and not is_quoted and position != self.ruler.layout.cut.lead

    def holds(self, fact: Fact) -> bool:
        """Whether the fact's current value will be within Δ*, and be the newest value of its key."""
        if fact.span:
            return self.is_near(fact.span)
        if fact.kind == "pinned" and self.turn.newest.has("echo"):
            return False  # an imitation of our state block must not get the last word
        stated = self._accepted.facts.get(fact.key) or self._copies.facts.get(fact.key)
        if stated and stated[0] == value_digest(fact) and self._within(stated[1]):
            return True
        # The user's own words will do, but not against an older value that carries the app's authority.
        is_unstated = all(
            key != fact.key or other == value_digest(fact) for key, other in self.ruler.layout.stated
        )
        return is_unstated and self._within(self.ruler.find(self.sought(fact), self.near_from))

    def is_forgotten(self, text: str) -> bool:
        return self.turn.pins.is_forgotten(text)

    def share(self, policy: str, max_tokens: int | None = None) -> int:
        """A policy's default share of Δ*, or the `max_tokens` that the user set for it."""
        room = self.turn.room
        return room.own(max_tokens or budget.share(policy, round(room.delta_star * room.scale)))

    def line(self, text: str, source: str = "", span: Span | None = None) -> Line:
        """An entry for a block: any text, behind a label that says where it comes from."""
        return self.turn.quoter.line(text, source, span)

    def quote(self, span: Span, max_tokens: int | None = None, source: str | None = None) -> Line:
        """The history's words, labelled with who said them and when. Too long a text loses its middle."""
        return self.turn.quoter.quote(span, max_tokens, source)

    def excerpt(self, span: Span, room: int) -> Line | None:
        """A quote of at most `room` tokens, label included, with any forgotten fact struck out."""
        line = self.quote(span, max(room - LABEL_TOKENS, LABEL_TOKENS))
        if self.is_forgotten(text := self.transcript.text(span)):
            text = self.turn.pins.without_forgotten(text)
            kept = text[: fitting_length(text, room - LABEL_TOKENS, self.count)]
            line = self.line(kept, self.source(span), span._replace(end=span.start + 1))
        return line if line.tokens <= room else None

    def retell(self, spans: Iterable[Span], room: int, longest: int) -> list[Line]:
        """Quotes of as many spans as fit, the first ones first, each said once and put in the order said."""
        chosen: dict[str, tuple[Span, Line]] = {}
        for span in spans:
            text = self.transcript.text(span).strip()
            if text and text not in chosen:
                line = self.excerpt(span, longest)
                if not line or line.tokens > room:
                    break
                chosen[text] = span, line
                room -= line.tokens
        return [line for _, line in sorted(chosen.values(), key=lambda pair: pair[0])]

    def source(self, span: Span) -> str:
        """The label that says who said these words, and when."""
        return self.turn.quoter.source(span)

    def state(self, fact: Fact) -> Line:
        """The entry that restates a fact."""
        if fact.span:
            return self.quote(fact.span)
        line = self.line(fact.text) if fact.kind == "system" else self.line(f"{fact.key}: {fact.text}", "app")
        return Line(line.text, line.tokens, fact=(fact.key, value_digest(fact)))

    def frame_tokens(self, tag: str, heading: str | None = None) -> int:
        """What a block costs before its first line."""
        return self.count("\n".join(blocks.frame(tag, heading))) + 1 + BLOCK_OVERHEAD

    def block(
        self,
        tag: str,
        lines: Sequence[Line],
        reason: str,
        *,
        heading: str | None = None,
        place: Place | None = None,
    ) -> Block:
        opening, closing = blocks.frame(tag, heading)
        tokens = self.frame_tokens(tag, heading) + sum(line.tokens for line in lines)
        return Block(tag, opening, tuple(lines), closing, tokens, reason, place)

    def accept(self, block: Block) -> None:
        """Let the policies that follow see a block's lines as near."""
        if block.place != "front":
            self.spare -= block.tokens
            for line in block.lines:
                self._accepted.add(line, -self._pushed)

    @staticmethod
    def sought(fact: Fact) -> str:
        """The words that count as a copy of a fact that the app holds."""
        is_distinctive = (
            fact.kind == "system" or len(fact.text.split(maxsplit=DISTINCTIVE_WORDS)) >= DISTINCTIVE_WORDS
        )
        return fact.text if is_distinctive else f"{fact.key}: {fact.text}"

    @cached_property
    def _copies(self) -> Copies:
        return self.ruler.copies(within=self._reach)

    def _within(self, distance: int | None) -> bool:
        return distance is not None and distance + self._pushed <= self._reach


def value_digest(fact: Fact) -> str:
    return digest(fact.text).hex()[:16]
