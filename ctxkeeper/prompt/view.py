"""What a policy sees of one turn. Every size here is in our own tokens."""

from collections.abc import Iterable, Sequence
from itertools import repeat

from ctxkeeper.facts import Fact
from ctxkeeper.lazy import cached_property
from ctxkeeper.prompt import blocks, budget
from ctxkeeper.prompt.blocks import Block, Line, Place
from ctxkeeper.prompt.ruler import Copies, Ruler
from ctxkeeper.prompt.turn import Turn
from ctxkeeper.providers.tokens import fitting_length
from ctxkeeper.text import digest
from ctxkeeper.transcript import Span

BLOCK_OVERHEAD = 5  # the separator before a block, or the frame of a message that holds only it
LABEL_TOKENS = 14
DISTINCTIVE_WORDS = 4  # a shorter value can turn up in the history by chance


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
        self._lead = ruler.layout.cut.lead
        self._accepted_facts: dict[str, tuple[str, int]] = {}
        self.near_from = ruler.first_within(self._reach - pushed)
        """Earlier messages are beyond Δ*, later ones are within it, and this one may straddle it."""

    def is_near(self, span: Span) -> bool:
        """Whether these words, or a copy, will be within Δ* in the request that leaves."""
        position = span.message
        if (position >= self.near_from or position == self._lead) and self._is_original_near(span):
            return True
        quotes = self._near_quotes.get(position)
        return quotes is not None and any(map(Span.holds, quotes, repeat(span)))

    def is_wholly_far(self, position: int) -> bool:
        """A quick test that no word of that message will be within Δ*, itself or as a copy."""
        return position < self.near_from and position != self._lead and position not in self._near_quotes

    def holds(self, fact: Fact) -> bool:
        """Whether the fact's current value will be within Δ*, and be the newest value of its key."""
        if fact.span:
            return self.is_near(fact.span)
        if fact.kind == "pinned" and self.turn.newest.has("echo"):
            return False  # an imitation of our state block must not get the last word
        stated = self._accepted_facts.get(fact.key) or self._copies.facts.get(fact.key)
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
                if line.span:
                    self._near_quotes.setdefault(line.span.message, []).append(line.span)
                if line.fact:
                    self._accepted_facts[line.fact[0]] = line.fact[1], -self._pushed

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

    @cached_property
    def _near_quotes(self) -> dict[int, list[Span]]:
        """By the position of the message that they quote."""
        near: dict[int, list[Span]] = {}
        for position, quotes in self._copies.quotes.items():
            for span, distance in quotes:
                if distance + self._pushed <= self._reach:
                    near.setdefault(position, []).append(span)
        return near

    def _is_original_near(self, span: Span) -> bool:
        position = span.message
        if position > self.near_from:
            return (position, span.part) not in self.ruler.layout.stubbed
        is_last = position == self.turn.anchor and self.turn.side == "before"
        return is_last or self._within(self.ruler.distance(span))

    def _within(self, distance: int | None) -> bool:
        return distance is not None and distance + self._pushed <= self._reach


def value_digest(fact: Fact) -> str:
    return digest(fact.text).hex()[:16]
