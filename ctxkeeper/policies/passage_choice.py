"""Turns a search into a block: which passages may be quoted, whether to quote any, and which of them fit."""

from collections.abc import Iterator
from datetime import date
from itertools import groupby, islice, takewhile

import numpy as np

from ctxkeeper.prompt.blocks import Block, Line
from ctxkeeper.prompt.view import View
from ctxkeeper.retrieval import gate, splitting
from ctxkeeper.retrieval.corpus import CALL, RESULT, USER
from ctxkeeper.retrieval.gate import Mask
from ctxkeeper.retrieval.index import Index
from ctxkeeper.retrieval.search import Search
from ctxkeeper.transcript import Span

TAG = "recall"
TOKENS_PER_CANDIDATE = 14
LEAST_ROOM = 200  # tokens for even the smallest need, if there are that many
RESTING_TURNS = 3
MAX_MISFITS = 4  # passages too long for what is left, before we stop looking for one that fits
FORGOTTEN_REACH = 400  # characters either side, since a forgotten fact may straddle two passages
# A Δ* that leaves this little room means a small model, which a near miss confuses.
SMALL_ROOM = 400
SMALL_ROOM_PASSAGES = 3
SMALL_ROOM_COVERAGE = 4.0  # score for having all of the query's terms
SMALL_ROOM_GAP = 1.5  # of score, below the best


def recall(view: View, index: Index, room: int) -> Block | None:
    search = index.search(view.turn.query, view.turn.anchor, view.near_from, room // TOKENS_PER_CANDIDATE)
    # Positions alone show that most turns need nothing, which spares a look at each candidate.
    if search is None or not _need(view, search, search.table["message"] > view.near_from):
        return None
    is_near = np.array([view.is_near(span) for span in search.spans])
    may_quote = _may_quote(view, search)
    need = _need(view, search, is_near, may_quote)
    if need is None:
        return None
    index.rerank(search, need.wanted)
    is_small = room < SMALL_ROOM
    if not is_small:
        search.hop(need.wanted)
    best = _sharpest(search, need.wanted, is_near) if is_small else search.ranking.best_first(need.wanted)
    quotes = (
        _not_near(view, search.best_sentence(at) if is_small else search.spans[at])
        for at in _newest_copies(search, best, is_near)
    )
    quotation = _Quotation(view, index, with_dates=search.query.asks_time)
    lines = quotation.fill(
        islice(filter(None, quotes), SMALL_ROOM_PASSAGES if is_small else None),
        _allowance(view, need, room) - view.frame_tokens(TAG),
    )
    return view.block(TAG, lines, need.reason) if lines else None


def _need(view: View, search: Search, is_near: Mask, may_quote: Mask | bool = True) -> gate.Need | None:
    is_at_hand = is_near
    if search.query.context:  # a follow-up matches the exchange that it follows, which proves nothing
        is_at_hand = is_near & (search.table["message"] < view.transcript.requests[-2])
    is_users = search.table["source"] == USER
    return gate.need(search.query, search.ranking, ~is_near & may_quote, is_at_hand, is_users)


def _allowance(view: View, need: gate.Need, room: int) -> int:
    """Guesses get little while the last few turns hold a large recall, which bounds the cost of bad ones."""
    since = view.transcript.requests[-RESTING_TURNS - 1 :][0]
    recent = takewhile(lambda inserted: inserted.position >= since, reversed(view.ruler.layout.insertions))
    spent = sum(block.tokens for inserted in recent for block in inserted.blocks if block.tag == TAG)
    share = min(need.share, gate.HINT) if need.is_guess and spent > room * 3 / 4 else need.share
    return min(room, max(int(room * share), LEAST_ROOM))


def _may_quote(view: View, search: Search) -> Mask:
    """A call's arguments are left to the recall tool: they are long, escaped and seldom what a user means."""
    sources = search.table["source"]
    allowed: Mask = sources != CALL
    for at in np.flatnonzero(sources == RESULT).tolist():
        allowed[at] = not search.corpus.is_outdated(search.spans[at])
    for at, span in enumerate(search.spans if view.turn.pins.forgotten else ()):
        around = span._replace(start=max(0, span.start - FORGOTTEN_REACH), end=span.end + FORGOTTEN_REACH)
        allowed[at] &= not view.is_forgotten(view.transcript.text(around))
    return allowed


def _sharpest(search: Search, wanted: Mask, is_near: Mask) -> list[int]:
    """Only what rivals the best answer, near or far. Look-alikes differ in their words more than their meaning."""
    scores = search.ranking.scores + SMALL_ROOM_COVERAGE * search.ranking.coverage
    least = scores[wanted | (is_near & ~search.table["asks"])].max(initial=-np.inf) - SMALL_ROOM_GAP
    return sorted(np.flatnonzero(wanted & (scores >= least)).tolist(), key=lambda at: -scores[at])


def _newest_copies(search: Search, wanted: list[int], is_near: Mask) -> list[int]:
    """Words said twice are quoted once, where they were said last, so that the newest value still comes last."""
    passages = search.passages
    newest = {passages[at]: at for at in sorted(wanted)}
    near = {passages[at] for at in np.flatnonzero(is_near).tolist()}
    return list(dict.fromkeys(newest[passages[at]] for at in wanted if passages[at] not in near))


def _not_near(view: View, span: Span) -> list[Span]:
    """What is left of a span without the sentences that another insertion already quotes."""
    if view.is_wholly_far(span.message):
        return [span]
    said = [
        Span(span.message, span.part, span.start + start, span.start + end)
        for start, end in splitting.sentences(view.transcript.text(span))
    ]
    runs = [list(run) for is_near, run in groupby(said, view.is_near) if not is_near]
    return [run[0]._replace(end=run[-1].end) for run in runs]


class _Quotation:
    """Spans in their original order. Those that touch share a line, and an exchange shares its turn number."""

    def __init__(self, view: View, index: Index, *, with_dates: bool) -> None:
        self._view, self._corpus, self._with_dates = view, index.corpus, with_dates

    def fill(self, quotes: Iterator[list[Span]], room: int) -> list[Line]:
        """The lines for as many of the quotes, best first, as fit."""
        chosen: list[list[Span]] = []
        left, misfits, is_exact = room, 0, True
        for spans in quotes:
            # Each is priced as a line by itself, which is never less than it costs among the others.
            tokens = sum(self._view.quote(span).tokens for span in spans)
            if tokens > left and not is_exact:
                left, is_exact = room - sum(line.tokens for line in self._write(chosen)), True
            if tokens <= left:
                chosen.append(spans)
                left, is_exact = left - tokens, False
            elif (misfits := misfits + 1) > MAX_MISFITS:
                break
        lines = self._write(chosen)
        while chosen and sum(line.tokens for line in lines) > room:  # dates add a little
            chosen.pop()
            lines = self._write(chosen)
        return lines

    def _write(self, chosen: list[list[Span]]) -> list[Line]:
        transcript = self._view.transcript
        merged: list[Span] = []
        for span in sorted(span for spans in chosen for span in spans):
            last = merged[-1] if merged else None
            if (
                last
                and last[:2] == span[:2]
                and not transcript.part(span).text[last.end : span.start].strip()
            ):
                merged[-1] = last._replace(end=span.end)
            else:
                merged.append(span)
        lines, position, day = [], -2, 0
        for span in merged:
            source = self._view.source(span)
            if span.message - position <= 1:
                source = source.rpartition(",")[0] or source
            if self._with_dates and day != (day := self._corpus.day_of(span.message)):
                source += f", {date.fromordinal(day)}"
            lines.append(self._view.quote(span, source=source))
            position = span.message
        return lines
