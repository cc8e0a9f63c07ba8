"""Puts what was done to a request into its report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ctxkeeper.blocks import Block
from ctxkeeper.facts import Fact, Pins
from ctxkeeper.layout import Layout
from ctxkeeper.report import Edit, FactStatus, Segment
from ctxkeeper.ruler import Copies, Ruler
from ctxkeeper.view import Turn, View, value_digest

_REASONS = {
    "sweep": "a cut removes earlier insertions",
    "archive": "old turns made room, and stay retrievable",
    "clear": "old tool output and arguments made room",
    "clamp": "a tool result was too large to send whole",
    "strip_reasoning": "the cut invalidated this thinking, so it was left out",
    "drop_reasoning": "the cut invalidated this reasoning, which has to stay, so the provider will drop it",
}


@dataclass
class Measures:
    """A snapshot of one request, measured only when its report is read."""

    incoming: Ruler
    outgoing: Ruler
    facts: Sequence[Sequence[Fact]]
    pins: Pins
    scale: float
    delta_star: int
    shift: int  # from a position to an index in the request
    obstacle: str | None  # why nothing could be restated

    @classmethod
    def of(cls, turn: Turn, untouched: Layout, layout: Layout, **rest: object) -> "Measures":
        transcript = turn.transcript
        shape = (list(transcript.messages), list(transcript.starts), transcript.floor, turn.opening)
        return cls(
            Ruler(*shape, untouched, turn.count), Ruler(*shape, layout, turn.count), pins=turn.pins, **rest
        )  # type: ignore[arg-type]

    def scaled(self, tokens: int) -> int:
        return round(tokens * self.scale)

    def statuses(self) -> tuple[FactStatus, ...]:
        facts = (fact for group in self.facts for fact in group)
        return tuple(
            self._status(fact) for fact in facts if not (fact.span and self.pins.is_forgotten(fact.text))
        )

    def segments(self) -> tuple[Segment, ...]:
        return tuple(self._segments())

    def edits(self) -> tuple[Edit, ...]:
        rewrite = self.outgoing.layout.rewrite
        inserted = (
            Edit(
                policy=block.policy,
                action="insert",
                reason=block.reason,
                tokens=self.scaled(block.tokens),
                text=block.text,
            )
            for block in rewrite.blocks
        )
        removed = (
            Edit(
                policy="compaction",
                action=change.action,
                reason=_REASONS[change.action],
                messages=change.messages,
                tokens=-self.scaled(change.saved),
            )
            for change in (rewrite.cut.changes if rewrite.cut else ())
        )
        return (*removed, *inserted)

    @cached_property
    def _copies(self) -> Copies:
        return self.outgoing.copies()

    def _status(self, fact: Fact) -> FactStatus:
        if fact.span:
            before = self.incoming.distance(fact.span)
            found = [self.outgoing.distance(fact.span), self._copies.distance(fact.span)]
        else:
            before = self.incoming.find(View.sought(fact), 0)
            value, stated = self._copies.facts.get(fact.key, ("", None))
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
            why_not=None if after is not None and after <= self.delta_star else self._why_not(fact, after),
        )

    def _why_not(self, fact: Fact, after: int | None) -> str:
        if self.obstacle:
            return self.obstacle
        if fact.kind == "task":
            return "it is too long to restate whole, so its two ends stand in for it"
        if fact.span:
            return "it bears less on this turn than the facts that were restated, and stays retrievable"
        return "there is no room for it: shorten it, or raise delta_star or the state block's max_tokens"

    def _segments(self) -> Iterator[Segment]:
        ruler, layout = self.outgoing, self.outgoing.layout
        cut, rewrite = layout.cut, layout.rewrite
        new_from = rewrite.parent[0] + 1 if rewrite.parent and rewrite.prefix_kept else 0
        is_fresh = new_from == 0

        def inserted(
            blocks: Sequence[Block], place: Sequence[str], position: int | None, is_new: bool
        ) -> Iterator[Segment]:
            for block in blocks:
                if block.place in place:
                    yield Segment(
                        kind="inserted",
                        tokens=self.scaled(block.tokens),
                        position=position,
                        source=block.policy,
                        is_new=is_new,
                    )

        yield Segment(
            kind="opening",
            tokens=self.scaled(ruler.opening.tokens),
            source="system",
            is_new=not rewrite.cut and is_fresh,
        )
        yield from inserted(layout.front, ["front"], None, is_fresh)
        insertions = dict(layout.insertions)
        stubbed = {position for position, _ in layout.stubbed}
        for position in range(self.incoming.first, len(ruler.messages)):
            message, index, is_new = ruler.messages[position], position + self.shift, position >= new_from
            if position < cut.start and position != cut.lead and position not in cut.carried:
                yield Segment(
                    kind="archived", tokens=self.scaled(message.tokens), position=index, source=message.role
                )
                continue
            tokens = self.scaled(
                message.tokens - layout.saved.since(position) + layout.saved.since(position + 1)
            )
            blocks = insertions.get(position, ())
            yield from inserted(blocks, ["before"], index, is_new)
            yield Segment(
                kind="cleared" if position in stubbed else "original",
                tokens=tokens,
                position=index,
                source=message.role,
                is_new=is_new,
            )
            yield from inserted(blocks, ["after", "system"], index, is_new)
