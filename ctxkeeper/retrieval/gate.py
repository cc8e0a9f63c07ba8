"""Decides whether a turn recalls anything, and how much. What is inserted is paid for until the next cut.

Most turns carry on the subject of the last few, and the best match for them is already near.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxkeeper.retrieval.query import Query
from ctxkeeper.retrieval.ranking import Ranking

Mask = NDArray[np.bool_]

# Closeness of meaning, from 0 for the history's average passage to 1 for the message itself.
RELATED = 0.2
SIMILAR = 0.35
CLOSE = 0.45
MARGIN = 0.05  # a smaller difference says nothing
COVERED = 0.4  # the share of a message's terms, by rarity, that makes a match on words alone
# The least share of the best match that a passage must have.
WIDE, NARROW = 0.1, 0.35
HINT = 1 / 6  # the share of the room for a guess


class Need(NamedTuple):
    wanted: Mask  # the candidates that are worth their tokens
    share: float  # of the policy's room
    reason: str
    is_guess: bool = True


def related(ranking: Ranking) -> Mask:
    return (ranking.closeness >= RELATED) | ranking.holds.any(axis=0)


def need(query: Query, ranking: Ranking, is_far: Mask, is_near: Mask, is_users: Mask) -> Need | None:
    """`is_far` marks the candidates that could be quoted, and `is_near` those the model has at hand."""
    if not (related(ranking) & is_far).any():
        return None
    matches, best = ranking.matches, max(ranking.matches[is_far].max(), 0)
    far, near = (ranking.closeness[side].max(initial=0) for side in (is_far, is_near))
    covered, covered_near = (ranking.coverage[side].max(initial=0) for side in (is_far, is_near))
    adds_words = covered > covered_near + 2 * MARGIN

    if query.looks_back and (query.is_short or far >= near - 2 * MARGIN):
        wanted = is_far & (matches >= WIDE * best)
        return Need(wanted, 1, "the message asks about something said earlier", is_guess=False)
    missing = ranking.holds[ranking.is_exact & ~(ranking.holds & is_near).any(axis=1)].any(axis=0) & is_far
    if not (query.is_question or len(query.terms) > 1 or missing.any()):
        return None  # "thanks" and "continue" match their own earlier copies
    wanted = is_far & ((matches >= NARROW * best) | missing)
    if far >= (max(SIMILAR, near + MARGIN / 2) if query.is_plain_question else max(CLOSE, near + MARGIN)):
        return Need(wanted, 1, "distant passages match the message better than near ones")
    # An embedder may not know the language, and cues in English cannot fire, so words count for more.
    if adds_words and (covered >= COVERED or not query.is_english):
        return Need(wanted, 1 / 2, "distant passages have words of the message that near ones lack")
    if missing.any():
        return Need(missing, 1 / 4, "the message has a name or number that only distant passages have")
    hints = wanted & is_users & (ranking.closeness >= max(RELATED, near - 2 * MARGIN)) & (near < CLOSE)
    return Need(hints, HINT, "the user said something related earlier") if hints.any() else None
