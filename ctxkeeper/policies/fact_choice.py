"""Chooses which captured facts to restate on a turn.

When all fit, all are kept within Δ*. Otherwise most of the room goes to a choice that does not depend on the
turn, since every change to it is paid for, and the rest to the facts that bear on the newest message.
"""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, filterfalse, islice
from operator import attrgetter, itemgetter

from ctxkeeper.facts import Fact
from ctxkeeper.lazy import cached_property
from ctxkeeper.prompt.blocks import Line
from ctxkeeper.prompt.view import View

# How many of each (kind, firm) are kept for one of weight 1. The others come only when they bear on the turn.
WEIGHTS = {
    ("rule", True): 6.0,
    ("personal", True): 2.0,
    ("preference", True): 2.0,
    ("rule", False): 1.0,
    ("decision", True): 1.0,
}
STEADY_SHARE = 0.7
SHORTEST_LINE = 8  # tokens, with its label
COMPARED = 1_000  # how many of the newest facts are compared with a turn; older ones stay retrievable
MOST_RELATED = 24
CLOSEST = 4
MIN_SIMILARITY = 0.2
MIN_DETAIL_SIMILARITY = 0.6  # beside the code that was asked for, a small model copies a look-alike
BELOW_BEST = 0.15  # a fact much further from the turn than the closest one only distracts
SAME_SUBJECT = 0.5  # the share of the shorter statement's words that the other has too


@dataclass
class _Choice:
    wanted: list[Fact]  # the most important first
    others: Sequence[Fact] = ()  # not wanted, but one may revise a fact that is
    _revisions: dict[Fact, Fact] = field(default_factory=dict)

    @cached_property
    def _newest_first(self) -> list[Fact]:
        return sorted([*self.wanted, *self.others], key=attrgetter("span"), reverse=True)

    def newest_revision(self, fact: Fact) -> Fact:
        """The last statement that looks to be about the same thing, which may be this one."""
        if fact not in self._revisions:
            words = fact.subject_words
            sharing = (other for other in self._newest_first if not words.isdisjoint(other.subject_words))
            alike = (other for other in sharing if _are_alike(words, other.subject_words))
            self._revisions[fact] = next(alike, fact)
        return self._revisions[fact]


def captured_lines(view: View, share: int, room: int) -> list[Line]:
    """The lines due now, oldest first. All that is kept near fills `share`, and these at most `room`."""
    notes, name = view.turn.notes, f"captured facts in {share} tokens"
    if name not in notes:
        notes[name] = _choose(view, share)
    choice: _Choice = notes[name]
    chosen: dict[Fact, Line] = {}
    for fact in filterfalse(view.holds, choice.wanted):
        # An old statement must not get the last word, so its newest revision is restated after it.
        for due in (choice.newest_revision(fact), fact):
            if due not in chosen:
                line = view.state(due)
                if line.tokens > room:
                    break
                chosen[due] = line
                room -= line.tokens
    return sorted(chosen.values(), key=lambda line: line.span or ())


def _choose(view: View, share: int) -> _Choice:
    facts = view.turn.captured
    if len(facts) * SHORTEST_LINE <= share:
        sized = [(fact, view.state(fact).tokens) for fact in _remembered(view, reversed(facts))]
        if sum(tokens for _, tokens in sized if tokens <= share) <= share:
            possible = (fact for fact, tokens in sized if tokens <= share)
            return _Choice(sorted(possible, key=lambda fact: -WEIGHTS.get((fact.kind, fact.firm), 0)))
    steady = _leading(view, _by_importance(facts), int(share * STEADY_SHARE))
    related = _related(view, facts)
    wanted = dict.fromkeys([*related[:1], *_leading(view, related, int(share * (1 - STEADY_SHARE))), *steady])
    return _Choice(list(wanted), [*related, *_remembered(view, facts[-MOST_RELATED:])])


def _remembered(view: View, facts: Iterable[Fact]) -> Iterator[Fact]:
    return (fact for fact in facts if not view.is_forgotten(fact.text))


def _leading(view: View, facts: Iterable[Fact], room: int) -> Iterator[Fact]:
    """The first facts, for as long as they fit. One that could never fit is passed over."""
    left = room
    for fact in islice(_remembered(view, facts), room):  # bounded, in case none fits
        tokens = view.state(fact).tokens
        if tokens <= left:
            left -= tokens
            yield fact
        elif tokens <= room:
            return


def _by_importance(facts: Sequence[Fact]) -> Iterator[Fact]:
    """The newest of each kind first, with the kinds interleaved by weight so that none starves the others."""
    groups: defaultdict[tuple[str, bool], list[Fact]] = defaultdict(list)
    for fact in facts:
        groups[fact.kind, fact.firm].append(fact)
    ranked = (
        zip(count(1 / weight, 1 / weight), reversed(groups[group])) for group, weight in WEIGHTS.items()
    )
    return (fact for _, fact in heapq.merge(*ranked, key=itemgetter(0)))


def _related(view: View, facts: Sequence[Fact]) -> list[Fact]:
    """The facts closest in meaning to the newest message, the very closest first and then the newest."""
    turn = view.turn
    if turn.index is None or not turn.is_user_turn or not turn.query:
        return []
    # The newest facts may not be embedded yet, and they are near anyway.
    end = bisect_left(view.transcript.starts, view.transcript.starts[turn.anchor] - view.delta_star // 4)
    settled = bisect_left(facts, end, key=lambda fact: fact.span.message if fact.span else 0)
    earlier = facts[max(0, settled - COMPARED) : settled]
    scores = (
        turn.index.similarity(turn.query, [fact.span for fact in earlier if fact.span]) if earlier else None
    )
    if scores is None:
        return []
    floor = scores.max() - BELOW_BEST
    closest = (-scores).argsort(kind="stable")[:MOST_RELATED]
    order = [*closest[:CLOSEST], *sorted(closest[CLOSEST:], reverse=True)]
    return list(
        _remembered(view, (earlier[at] for at in order if scores[at] >= max(floor, _bar(earlier[at]))))
    )


def _bar(fact: Fact) -> float:
    return MIN_DETAIL_SIMILARITY if fact.kind == "personal" and not fact.firm else MIN_SIMILARITY


def _are_alike(words: frozenset[str], others: frozenset[str]) -> bool:
    return len(words & others) >= SAME_SUBJECT * min(len(words), len(others))
