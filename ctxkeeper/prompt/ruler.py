"""Measures the request that leaves.

A distance is the number of tokens from the start of a text to the end of that request. Text that is
archived, cleared or behind the provider's compaction has none.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field

from ctxkeeper.prompt.blocks import Block, Line
from ctxkeeper.prompt.layout import Layout
from ctxkeeper.providers.tokens import Count
from ctxkeeper.transcript import Message, Span

_JOINED = re.compile(r"[A-Za-z0-9]{2}|\d[.,]\d")
_PIECE = 2_000  # characters; counts of aligned pieces are cached
_MAX_PIECES = 100


@dataclass(frozen=True, slots=True)
class Opening:
    """What a request holds besides its history: the system prompt, tools and schemas."""

    text: str = ""
    tokens: int = 0
    guessed: int = 0
    trailing: int = 0  # the share of `tokens` that the provider renders after the history
    trailing_text: str = ""
    digest: str = ""


@dataclass(slots=True)
class Copies:
    """The distances of the copies that our blocks hold."""

    quotes: dict[int, list[tuple[Span, int]]] = field(default_factory=dict)
    facts: dict[str, tuple[str, int]] = field(default_factory=dict)  # key -> newest value's digest, distance

    def add(self, line: Line, distance: int) -> None:
        if line.span:
            self.quotes.setdefault(line.span.message, []).append((line.span, distance))
        if line.fact and distance <= self.facts.get(line.fact[0], ("", distance))[1]:
            self.facts[line.fact[0]] = (line.fact[1], distance)

    def distance(self, span: Span) -> int | None:
        quotes = self.quotes.get(span.message)
        return min((far for quote, far in quotes if quote.holds(span)), default=None) if quotes else None


class Ruler:
    def __init__(
        self,
        messages: list[Message],
        starts: list[int],
        floor: int,
        opening: Opening,
        layout: Layout,
        count: Count,
    ) -> None:
        self.messages = messages
        self.starts = starts
        self.opening = opening
        self.layout = layout
        self.first = max(layout.cut.start, floor)
        self._count = count
        self._copies: dict[int | None, Copies] = {}
        self._carried = sum(messages[position].tokens for position in layout.cut.carried)
        self._lead = 0 if layout.cut.lead is None else messages[layout.cut.lead].tokens
        self._behind_front = self._lead + self.behind(self.first - 1) - layout.inserted.at(2 * self.first - 1)
        self.front_tokens = sum(block.tokens for block in layout.front)
        self.size = opening.tokens - opening.trailing + self.front_tokens + self._behind_front

    def behind(self, position: int) -> int:
        """The tokens that follow the message at that position."""
        layout = self.layout
        history = self.starts[-1] - self.starts[position + 1] - layout.saved.since(position + 1)
        carried = self._carried if layout.cut.carry_before > position else 0
        return history + layout.inserted.since(2 * position + 1) + carried + self.opening.trailing

    def first_within(self, distance: int) -> int:
        """The first position whose message ends less than that distance from the end."""
        positions = range(self.first, len(self.messages))
        return self.first + bisect_left(
            positions, True, key=lambda position: self.behind(position) < distance
        )

    def distance(self, span: Span) -> int | None:
        """The distance of the original words."""
        if span.message == self.layout.cut.lead:
            behind = self._behind_front - self._lead
        elif span.message < self.first or span[:2] in self.layout.stubbed:
            return None
        else:
            behind = self.behind(span.message)
        part, *later = self.messages[span.message].parts[span.part :]
        rest = part.tokens if span.start == 0 else self._tokens_from(part.text, span.start, part.tokens)
        return behind + rest + sum(other.tokens for other in later)

    def find(self, text: str, earliest: int) -> int | None:
        """The distance of the newest copy that the user or the app wrote, from that position on."""
        if _last_copy(self.opening.trailing_text, text) >= 0:
            return self.opening.trailing
        for position in reversed(range(max(earliest, self.first), len(self.messages))):
            message = self.messages[position]
            if message.role == "assistant":
                continue
            for number, part in reversed(list(enumerate(message.parts))):
                if part.kind in ("text", "echo") and (start := _last_copy(part.text, text)) >= 0:
                    return self.distance(Span(position, number, start, start + len(text)))
        return self.size if _last_copy(self.opening.text, text) >= 0 else None

    def copies(self, within: int | None = None) -> Copies:
        """The copies in the blocks that end within that distance, or in all of them."""
        if within in self._copies:
            return self._copies[within]
        copies = self._copies[within] = Copies()
        for block, behind in self._blocks():
            if within is not None and behind > within:
                break
            # The frame's share is counted at the end of the block, which errs on the far side.
            distance = behind + block.tokens
            for line in block.lines:
                copies.add(line, distance)
                distance -= line.tokens
        return copies

    def _blocks(self) -> Iterator[tuple[Block, int]]:
        """Each block on the wire, newest first, with the tokens that follow it."""
        for position, blocks, _ in reversed(self.layout.insertions):
            if position < self.first:
                return
            behind = self.behind(position) - self.layout.inserted.at(2 * position + 1)
            for block in reversed(blocks):
                yield block, behind + self.messages[position].tokens * (block.place == "before")
                behind += block.tokens
        behind = self._behind_front
        for block in reversed(self.layout.front):
            yield block, behind
            behind += block.tokens

    def _tokens_from(self, text: str, start: int, whole: int) -> int:
        edge = (start // _PIECE + 1) * _PIECE
        if len(text) - start > _PIECE * _MAX_PIECES:  # far beyond any Δ*, so a proportion will do
            return whole * (len(text) - start) // len(text)
        pieces = (text[at : at + _PIECE] for at in range(edge, len(text), _PIECE))
        return self._count(text[start:edge]) + sum(map(self._count, pieces))


def _last_copy(text: str, words: str) -> int:
    """Where they last stand as words of their own: "seats: 1" is not in "seats: 100"."""
    start = text.rfind(words)
    end = start + len(words)
    is_inside = start >= 0 and (
        (start > 0 and _JOINED.match(text[start - 1 : start + 1])) or _JOINED.match(text[end - 1 : end + 2])
    )
    return -1 if is_inside else start
