"""Retells the thread so far in the user's own words."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from ctxkeeper.policies.base import Policy
from ctxkeeper.prompt.blocks import Block
from ctxkeeper.prompt.view import View
from ctxkeeper.settings import AutoTokens, Lowercase, parse_auto_tokens
from ctxkeeper.transcript import Span, Transcript

RECENT_SHARE = 1 / 4  # of Δ*, left to the last exchanges; a recap waits for a turn that has this to spare
EXCERPT_TOKENS = 120


class Period(NamedTuple):
    amount: int
    unit: Literal["tokens", "turns"]

    def __str__(self) -> str:
        return f"{self.amount} {self.unit}"


def _period(value: object) -> Period | None:
    if turns := re.fullmatch(r"([1-9]\d{0,8})\s*turns?", str(value).strip().lower()):
        return Period(int(turns[1]), "turns")
    try:
        tokens = parse_auto_tokens(value)
    except ValueError:
        raise ValueError("must be a number of tokens, such as 16k, or of turns, such as `10 turns`") from None
    return Period(tokens, "tokens") if tokens else None


Every = Annotated[
    Period | None,
    PlainValidator(_period),
    PlainSerializer(lambda period: period and str(period)),
    WithJsonSchema({"type": ["integer", "string", "null"], "examples": ["16k", "10 turns", "auto"]}),
]


class Recap(Policy):
    """Quotes the user's requests that have left Δ*, oldest first, every so often and at a cut."""

    name: ClassVar[str] = "recap"

    every: Every = None
    """Tokens of history, or `N turns`, between recaps. By default, twice Δ*."""
    max_tokens: AutoTokens = None
    """By default an eighth of Δ*, and at most 2,048."""
    speakers: Annotated[Literal["user", "both"], Lowercase] = "user"
    """`both` quotes the assistant too, as role-play needs."""

    def claim(self, view: View) -> int:
        share = view.share(self.name, self.max_tokens)
        is_crowded = view.spare - share < view.delta_star * RECENT_SHARE
        return 0 if is_crowded and share <= view.delta_star * RECENT_SHARE else share

    def propose(self, view: View, room: int) -> Sequence[Block]:
        if not self._has_elapsed(view, view.ruler.layout.recapped_at, view.turn.anchor):
            return ()
        heading = "The conversation so far, quoted oldest first:" if self.speakers == "both" else None
        room -= view.frame_tokens("recap", heading)
        end = view.turn.anchor if self.every else view.near_from + 1
        # With `every` set, a recap comes on time even while the whole thread is still near.
        spans = (
            span
            for span in self.said(view.transcript, min(end, view.turn.anchor))
            if self.every or not view.is_near(span)
        )
        lines = view.retell(spans, room, min(EXCERPT_TOKENS, room // 2))
        return [view.block("recap", lines, "a recap was due", heading=heading)] if lines else ()

    def may_have_acted(self, view: View, end: int) -> bool:
        return self._has_elapsed(view, None, end - 1)

    def said(self, transcript: Transcript, end: int) -> Iterator[Span]:
        """The words before that position that a recap may quote: the opening request, then the newest first."""
        opening = transcript.spoken[0] if transcript.spoken else end
        if opening < end:
            yield from transcript.spans(opening)
        for position in reversed(range(end) if self.speakers == "both" else transcript.spoken):
            if opening != position < end and transcript.messages[position].role != "system":
                yield from reversed(list(transcript.spans(position)))

    def _has_elapsed(self, view: View, last: int | None, now: int) -> bool:
        transcript = view.transcript
        if self.every and self.every.unit == "turns":
            return (
                transcript.turns[now] - (0 if last is None else transcript.turns[last]) >= self.every.amount
            )
        period = view.turn.room.own(self.every.amount) if self.every else 2 * view.delta_star
        return transcript.starts[now + 1] - (0 if last is None else transcript.starts[last + 1]) >= period
