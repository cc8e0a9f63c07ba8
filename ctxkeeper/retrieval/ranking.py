"""Scores every passage for a query, and keeps the best as candidates."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ctxkeeper.retrieval.corpus import Corpus
from ctxkeeper.retrieval.dense import Pieces, Similarities
from ctxkeeper.retrieval.models import Floats
from ctxkeeper.retrieval.query import Query
from ctxkeeper.retrieval.signals import Signals

NEAR_CANDIDATES = 32


class Extent(NamedTuple):
    rows: int  # the passages to rank, from the first on
    far: int  # how many of them are beyond Δ*
    candidates: int  # how many of those to keep; the best near ones are kept too, to compare with


@dataclass(frozen=True, slots=True)
class Ranking:
    """The candidates, in the order they were said."""

    rows: NDArray[np.intp]
    scores: Floats
    matches: Floats  # the part of the score that is about the query's subject
    closeness: Floats  # of meaning: 0 for the history's average passage, 1 for the query itself
    holds: NDArray[np.bool_]  # for each of the query's terms, which candidates have it
    is_exact: NDArray[np.bool_]  # which of those terms are rare identifiers or numbers
    coverage: Floats  # the share of the query's terms, by rarity, that each candidate has
    pieces: Pieces | None  # of the leading candidates, as far as they are embedded

    def best_first(self, among: NDArray[np.bool_]) -> list[int]:
        places = np.flatnonzero(among)
        return cast(list[int], places[np.argsort(self.scores[places], kind="stable")[::-1]].tolist())


def rank(
    corpus: Corpus, extent: Extent, query: Query, signals: Signals, found: Similarities | None
) -> Ranking:
    meaning = np.zeros(extent.rows, np.float32)
    if found:
        cosines = found.cosines[: extent.rows]
        meaning[: len(cosines)] = found.standard(cosines)
    is_embedded = found is not None and len(found.cosines) >= extent.far
    matches = signals.matches(meaning, is_reliable=is_embedded and query.is_english)

    # Sentences are compared for the candidates only. Until then the passage's own vector stands in.
    sentence_weight = signals.weights["best_sentence"]
    rough = matches + signals.priors + sentence_weight * meaning
    far, near = rough[: extent.far], rough[extent.far :]
    best = np.concatenate([_highest(far, extent.candidates), extent.far + _highest(near, NEAR_CANDIDATES)])
    matches, closeness, pieces = matches[best], np.zeros(len(best), np.float32), None
    if found and (embedded := int(best.searchsorted(len(found.cosines)))):
        pieces = Pieces.of([corpus.passages[row] for row in best[:embedded].tolist()])
        cosines = pieces.closest(found.query)
        matches[:embedded] += sentence_weight * found.standard(cosines)
        cosines = np.maximum(cosines, found.cosines[best[:embedded]])
        closeness[:embedded] = (cosines - found.mean) / max(1 - found.mean, 1e-3)
    holds = signals.holds[:, best]
    return Ranking(
        rows=best,
        scores=matches + signals.priors[best],
        matches=matches,
        closeness=closeness,
        holds=holds,
        is_exact=signals.is_exact,
        coverage=signals.rarity @ holds,
        pieces=pieces,
    )


def _highest(scores: Floats, count: int) -> NDArray[np.intp]:
    """Their positions, in order."""
    if len(scores) <= count:
        return np.arange(len(scores))
    return np.sort(np.argpartition(scores, -count)[-count:])
