"""Decides whether a turn recalls anything, and how much. What is inserted is paid for until the next cut."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxkeeper.retrieval.query import Query
from ctxkeeper.retrieval.ranking import Ranking

RELATED = 0.15  # the least closeness of meaning that counts as a match
CLOSE = 0.3
MARGIN = 0.05
COVERED = 0.5


class Need(NamedTuple):
    wanted: NDArray[np.bool_]  # the candidates worth their tokens
    tokens: int | None  # None for all the policy's room
    reason: str


def related(ranking: Ranking) -> NDArray[np.bool_]:
    return (ranking.closeness >= RELATED) | ranking.holds.any(axis=0)


def need(
    query: Query, ranking: Ranking, is_far: NDArray[np.bool_], is_near: NDArray[np.bool_]
) -> Need | None:
    if not (related(ranking) & is_far).any():
        return None
    if query.looks_back:
        return Need(is_far, None, "the message asks about something said earlier")
    far, near = (ranking.closeness[side].max(initial=0) for side in (is_far, is_near))
    if far >= CLOSE and far >= near - MARGIN:
        return Need(is_far, None, "distant passages match the message as well as any near one")
    coverage = ranking.rarity @ ranking.holds
    far, near = (coverage[side].max(initial=0) for side in (is_far, is_near))
    if far >= COVERED and far > near:
        return Need(is_far, 512, "distant passages have words of the message that no near one has")
    return None
