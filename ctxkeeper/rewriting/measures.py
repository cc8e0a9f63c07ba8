"""Measures each fact and each stretch of one request, when its report is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ctxkeeper.facts import Fact, Pins
from ctxkeeper.lazy import cached_property
from ctxkeeper.prompt.blocks import Block
from ctxkeeper.prompt.ruler import Ruler
from ctxkeeper.prompt.view import View, value_digest
from ctxkeeper.report import FactStatus, Segment


@dataclass
class Measures:
    """A snapshot: the conversation may have moved on before it is read."""

    incoming: Ruler
    outgoing: Ruler
    facts: Sequence[Sequence[Fact]]
    pins: Pins
    scale: float
    delta_star: int
    shift: int  # from a position to an index in the request
    obstacle: str | None  # why nothing could be restated

    def scaled(self, tokens: int) -> int:
        return round(tokens * self.scale)

    def statuses(self) -> tuple[FactStatus, ...]:
        facts = (fact for group in self.facts for fact in group)
        return tuple(
            self._status(fact) for fact in facts if not (fact.span and self.pins.is_forgotten(fact.text))
        )

    def segments(self) -> tuple[Segment, ...]:
        layout = self.outgoing.layout
        opening = Segment(
            kind="opening",
            tokens=self.scaled(self.outgoing.opening.tokens),
            source="system",
            is_new=not (layout.rewrite.cut or self._new_from),
        )
        front = self._inserted(layout.front, ["front"], None)
        kept = range(max(layout.cut.start, self.incoming.first), len(self.outgoing.messages))
        insertions = {insertion.position: insertion.blocks for insertion in layout.insertions}
        history = (
            segment for position in kept for segment in self._kept(position, insertions.get(position, ()))
        )
        return (opening, *front, *self._archived(), *history)

    @cached_property
    def _new_from(self) -> int:
        rewrite = self.outgoing.layout.rewrite
        return rewrite.parent[0] + 1 if rewrite.parent and rewrite.prefix_kept else 0

    def _status(self, fact: Fact) -> FactStatus:
        if fact.span:
            before = self.incoming.distance(fact.span)
            found = [self.outgoing.distance(fact.span), self.outgoing.copies().distance(fact.span)]
        else:
            before = self.incoming.find(View.sought(fact), 0)
            value, stated = self.outgoing.copies().facts.get(fact.key, ("", None))
            found = [
                self.outgoing.find(View.sought(fact), 0),
                stated if value == value_digest(fact) else None,
            ]
        after = min((self.scaled(distance) for distance in found if distance is not None), default=None)
        return FactStatus(
            key=fact.key,
            text=fact.text,
            kind=fact.kind,
            turn=fact.turn,
            before=None if before is None else self.scaled(before),
            after=after,
            why_not=None if after is not None and after <= self.delta_star else self._why_not(fact),
        )

    def _why_not(self, fact: Fact) -> str:
        if self.obstacle:
            return self.obstacle
        if self.outgoing.opening.trailing * self.scale > self.delta_star / 2:
            return "this model reads `instructions` last, and they fill most of Δ*"
        if fact.kind == "task":
            return "it is too long to restate whole, so its two ends stand in for it"
        if fact.span:
            return "the state block's room goes to facts that bear more on this turn; it stays retrievable"
        return "there is no room for it: shorten it, or raise delta_star or the state block's max_tokens"

    def _archived(self) -> Iterator[Segment]:
        """One segment for each run of archived messages, and one for each message kept between them."""
        cut, starts = self.outgoing.layout.cut, self.outgoing.starts
        kept = sorted([*cut.carried, *([] if cut.lead is None else [cut.lead])])
        for before, after in pairwise([self.incoming.first - 1, *kept, cut.start]):
            if after > before + 1:
                tokens = self.scaled(starts[after] - starts[before + 1])
                yield Segment(kind="archived", tokens=tokens, position=before + 1 + self.shift)
            if after < cut.start:
                yield from self._kept(after, ())

    def _kept(self, position: int, blocks: Sequence[Block]) -> Iterator[Segment]:
        layout, message = self.outgoing.layout, self.outgoing.messages[position]
        is_cleared = any((position, number) in layout.stubbed for number in range(len(message.parts)))
        yield from self._inserted(blocks, ["before"], position)
        yield Segment(
            kind="cleared" if is_cleared else "original",
            tokens=self.scaled(message.tokens - layout.saved.at(position)),
            position=position + self.shift,
            source=message.role,
            is_new=position >= self._new_from,
        )
        yield from self._inserted(blocks, ["after", "system"], position)

    def _inserted(
        self, blocks: Sequence[Block], places: Sequence[str], position: int | None
    ) -> Iterator[Segment]:
        index = None if position is None else position + self.shift
        is_new = (position or 0) >= self._new_from
        for block in blocks:
            if block.place in places:
                yield Segment(
                    kind="inserted",
                    tokens=self.scaled(block.tokens),
                    position=index,
                    source=block.policy,
                    is_new=is_new,
                )
