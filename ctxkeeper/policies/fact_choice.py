"""Chooses which captured facts to restate on a turn.

When all fit, all are kept within Δ*. Otherwise most of the room goes to a choice that does not depend on the
turn, since every change to it is paid for, and the rest to the facts that bear on the newest message.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from ctxkeeper.blocks import Line
from ctxkeeper.facts import Fact
from ctxkeeper.view import View

# How many of each (kind, firm) are kept for one of weight 1. The others come only when they bear on the turn.
WEIGHTS = {
    ("rule", True): 6.0,
    ("personal", True): 2.0,
    ("preference", True): 2.0,
    ("rule", False): 1.0,
    ("decision", True): 1.0,
}
STEADY_SHARE = 0.7
MOST_KEPT = 200
COMPARED = 2_000  # how many of the newest facts are compared with a turn; older ones stay retrievable
MOST_RELATED = 24
CLOSEST = 4
MIN_SIMILARITY = 0.2
BELOW_BEST = 0.15  # a fact much further from the turn than the closest one only distracts
SAME_SUBJECT = 0.5  # the share of the shorter statement's words that the other has too

_WORD = re.compile(r"\b(?!(?:always|never|please|from|with|that|your|want|like|also)\b)[^\W\d_]{4,}")


def captured_lines(view: View, share: int, room: int) -> list[Line]:
    """The lines due now, oldest first. All that is kept near fills `share`, and these at most `room`."""
    facts = view.turn.captured
    wanted = list(_leading(view, reversed(facts), share))
    if len(wanted) < sum(1 for _ in islice(_remembered(view, reversed(facts)), len(wanted) + 1)):
        steady = list(_leading(view, _by_importance(facts), int(share * STEADY_SHARE)))
        related = _related(view, facts[-COMPARED:])
        first = [*related[:1], *_leading(view, related, share // 2)]
        wanted = list(dict.fromkeys([*first, *steady]))
        known = [*steady, *related, *_remembered(view, facts[-MOST_RELATED:])]
    else:
        known = wanted

    chosen: dict[Fact, Line] = {}
    subjects: dict[Fact, frozenset[str]] = {}
    for fact in wanted:
        if view.holds(fact):
            continue
        subjects = subjects or {other: frozenset(_WORD.findall(other.text.lower())) for other in known}
        # An old statement must not get the last word, so its newest revision is restated after it.
        for due in (_newest_revision(fact, subjects), fact):
            line = view.state(due)
            if due not in chosen:
                if line.tokens > room:
                    break
                chosen[due] = line
                room -= line.tokens
    return sorted(chosen.values(), key=lambda line: line.span or ())


def _remembered(view: View, facts: Iterable[Fact]) -> Iterator[Fact]:
    return (fact for fact in facts if not view.is_forgotten(fact.text))


def _leading(view: View, facts: Iterable[Fact], room: int) -> Iterator[Fact]:
    """The first facts, for as long as they fit. One that could never fit is passed over."""
    left = room
    for fact in islice(_remembered(view, facts), MOST_KEPT):
        tokens = view.state(fact).tokens
        if tokens <= left:
            left -= tokens
            yield fact
        elif tokens <= room:
            return


def _by_importance(facts: Sequence[Fact]) -> list[Fact]:
    """The newest of each kind first, with the kinds interleaved by weight so that none starves the others."""
    groups: defaultdict[tuple[str, bool], list[Fact]] = defaultdict(list)
    for fact in facts:
        groups[fact.kind, fact.firm].append(fact)
    ranked = [
        (age / weight, fact)
        for group, weight in WEIGHTS.items()
        for age, fact in enumerate(reversed(groups[group][-MOST_KEPT:]), start=1)
    ]
    return [fact for _, fact in sorted(ranked, key=lambda pair: pair[0])]


def _related(view: View, facts: Sequence[Fact]) -> list[Fact]:
    """The facts closest in meaning to the newest message, the very closest first and then the newest."""
    turn = view.turn
    end = min(view.near_from + 1, turn.anchor)  # a nearer one may not be embedded yet, and needs no restating
    earlier = [fact for fact in facts if fact.span and fact.span.message < end]
    if turn.index is None or not turn.is_user_turn or not turn.query or not earlier:
        return []
    scores = turn.index.similarity(turn.query, [fact.span for fact in earlier if fact.span])
    if scores is None:
        return []
    floor = max(MIN_SIMILARITY, scores.max() - BELOW_BEST)
    closest = (-scores).argsort(kind="stable")[:MOST_RELATED]
    order = [*closest[:CLOSEST], *sorted(closest[CLOSEST:], reverse=True)]
    return list(_remembered(view, (earlier[at] for at in order if scores[at] >= floor)))


def _newest_revision(fact: Fact, subjects: dict[Fact, frozenset[str]]) -> Fact:
    """The last statement that looks to be about the same thing, which may be this one."""
    words = subjects[fact]
    alike = (
        other
        for other, theirs in subjects.items()
        if len(words & theirs) >= max(1, SAME_SUBJECT * min(len(words), len(theirs)))
    )
    return max(alike, key=lambda other: other.span or (), default=fact)
