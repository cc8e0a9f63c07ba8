"""Scores every passage for a query, as the log-odds that it is needed, up to a constant.

The score is a weighted sum of signals. `benchmarks.ablation` shows what each group of them is worth.
"""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ctxkeeper.retrieval import lexical
from ctxkeeper.retrieval.corpus import USER, Corpus
from ctxkeeper.retrieval.dense import Similarities, piece_vectors
from ctxkeeper.retrieval.models import Floats
from ctxkeeper.retrieval.query import Query
from ctxkeeper.retrieval.terms import is_identifier, terms

# Each signal's weight in talk between equals, and where replies are far longer than the user's messages.
# In talk a subject runs over many short turns. With an assistant, the user's facts are asides in one turn.
WEIGHTS = {
    "words": (0.0, 0.1),
    "words_around": (0.33, 0.2),
    "words_alone": (0.3, 0.8),  # without vectors, or in a language that the embedder may not know
    "identifier": (4.0, 6.0),
    "meaning": (0.3, 0.3),
    "best_sentence": (0.28, 1.05),
    "answers_match": (0.12, 0.0),
    "topic_around": (0.48, -0.2),
    "named_speaker": (2.2, 2.2),
    "user_said": (0.0, 3.1),
    "in_period": (2.7, 2.7),
    "tells_time": (1.6, 1.6),
    "first_person": (0.5, 0.6),
    "fresh_terms": (0.7, 0.7),
    "length": (-1.15, -1.3),
}
NEAR_CANDIDATES = 32
MAX_TERMS = 16
RARE = 8  # passages
# The share of a matching term that a passage lends to the one so many places after it.
LENT = {1: 0.8, 2: 0.6, -1: 0.6, -2: 0.4}
TOLD_WITHIN_DAYS = 7  # people tell of a day in the week that follows it
_TOPIC = np.exp(-np.abs(np.arange(-15, 16)) / 6).astype(np.float32)


class Dense(NamedTuple):
    query: Floats
    found: Similarities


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

    def best_first(self, among: NDArray[np.bool_]) -> list[int]:
        places = np.flatnonzero(among)
        return cast(list[int], places[np.argsort(self.scores[places], kind="stable")[::-1]].tolist())


class Scope(NamedTuple):
    rows: int  # the passages to rank, from the first on
    far: int  # how many of them are beyond Δ*
    candidates: int  # how many of those to keep; the best near ones are kept too, to compare with


def rank(corpus: Corpus, scope: Scope, query: Query, dense: Dense | None) -> Ranking:
    count = scope.rows
    rows = corpus.rows[:count]
    wanted = sorted(query.terms | terms(query.context) if query.context else query.terms)
    found, holds = corpus.postings.rarest(lexical.keys(wanted), count, MAX_TERMS)
    holders = np.count_nonzero(holds, axis=1)
    idf = _idf(holders, count)
    is_exact = np.array([is_identifier(wanted[at]) for at in found], bool) & (holders <= RARE)
    meaning = np.zeros(count, np.float32)
    if dense:
        cosines = dense.found.cosines[:count]
        meaning[: len(cosines)] = _standard(cosines, dense.found)
    signals = _matches(rows, holds, idf, meaning)
    if is_exact.any():
        signals["identifier"] = holds[is_exact].any(axis=0)
    if not (dense and len(dense.found.cosines) >= scope.far and query.is_english):
        signals["words_alone"] = signals["words"]
    if query.period:
        signals["in_period"] = _in_period(rows["day"], *query.period)
    weights = _weights(rows, query)
    matches, priors = _weigh(signals, weights), _weigh(_priors(rows, query), weights)

    # Sentences are compared for the candidates only. Until then the passage's own vector stands in.
    rough = matches + priors + weights["best_sentence"] * meaning
    far, near = rough[: scope.far], rough[scope.far :]
    best = np.concatenate([_highest(far, scope.candidates), scope.far + _highest(near, NEAR_CANDIDATES)])
    matches, closeness = matches[best], np.zeros(len(best), np.float32)
    if dense and (embedded := int(best.searchsorted(len(dense.found.cosines)))):
        pieces, starts = piece_vectors([corpus.passages[row] for row in best[:embedded].tolist()])
        cosines = np.maximum.reduceat(np.vecdot(pieces, dense.query), starts)
        matches[:embedded] += weights["best_sentence"] * _standard(cosines, dense.found)
        cosines = np.maximum(cosines, dense.found.cosines[best[:embedded]])
        closeness[:embedded] = (cosines - dense.found.mean) / max(1 - dense.found.mean, 1e-3)
    unmatched = (min(len(wanted), MAX_TERMS) - len(idf)) * _idf(np.ones(1), count)[0]
    rarity = idf / max(idf.sum() + unmatched, 1e-6)
    holds = holds[:, best]
    return Ranking(best, matches + priors[best], matches, closeness, holds, is_exact, rarity @ holds)


def _weigh(signals: dict[str, Any], weights: dict[str, float]) -> Floats:
    total: Floats = reduce(np.add, (np.float32(weights[name]) * signal for name, signal in signals.items()))
    return total


def _weights(rows: NDArray[Any], query: Query) -> dict[str, float]:
    all_terms, users = rows["terms"].sum(), rows["terms"][rows["source"] == USER].sum()
    imbalance = min(max(math.log((all_terms - users + 1) / (users + 1)) / 1.5, 0), 1)
    if query.about_assistant:  # a reply's subject runs over its passages, as in talk
        imbalance = 0
    return {name: talk + imbalance * (assisted - talk) for name, (talk, assisted) in WEIGHTS.items()}


def _matches(rows: NDArray[Any], holds: NDArray[np.bool_], idf: Floats, meaning: Floats) -> dict[str, Any]:
    """How well each passage and its neighbours match. Terms score as in BM25, each counted once."""
    lengths = rows["terms"]
    matched = holds * (2.2 / (1.6 + 0.6 * lengths / max(lengths.mean(), 1)))
    around = matched.copy()
    for step, share in LENT.items():
        later, earlier = np.s_[:, abs(step) :], np.s_[:, : -abs(step)]
        taker, giver = (later, earlier) if step > 0 else (earlier, later)
        np.maximum(around[taker], share * matched[giver], out=around[taker])
    words = z_scores(np.einsum("t,tp->p", idf, matched))
    match = (words + 2 * meaning) / 3
    return {
        "words": words,
        "words_around": z_scores(np.einsum("t,tp->p", idf, around)),
        "meaning": meaning,
        "answers_match": np.concatenate([np.zeros(1, np.float32), (match.clip(0) * rows["asks"])[:-1]]),
        "topic_around": z_scores(np.convolve(match, _TOPIC)[len(_TOPIC) // 2 :][: len(rows)]),
    }


def _priors(rows: NDArray[Any], query: Query) -> dict[str, Any]:
    """How likely each passage is to hold an answer, whatever its subject."""
    signals = {"fresh_terms": np.log1p(rows["fresh_terms"]), "length": np.log(rows["terms"] + 4)}
    if not query.about_assistant:
        signals |= {"user_said": rows["source"] == USER, "first_person": np.log1p(rows["first_person"])}
    if query.speaker:
        signals["named_speaker"] = rows["name"] == hash(query.speaker)
    if query.asks_time:
        signals["tells_time"] = rows["tells_time"]
    return signals


def _in_period(days: NDArray[np.int32], first: int, last: int) -> Floats:
    days_off = np.maximum(first - days, days - last - 1).clip(0)
    nearness: Floats = np.exp(-days_off / TOLD_WITHIN_DAYS, dtype=np.float32) * (1.5 if first == last else 1)
    return nearness


def _highest(scores: Floats, count: int) -> NDArray[np.intp]:
    """Their positions, in order."""
    if len(scores) <= count:
        return np.arange(len(scores))
    return np.sort(np.argpartition(scores, -count)[-count:])


def _idf(holders: NDArray[Any], count: int) -> Floats:
    idf: Floats = np.log1p((count - holders + 0.5) / (holders + 0.5)).astype(np.float32)
    return idf


def _standard(cosines: Floats, found: Similarities) -> Floats:
    return (cosines - found.mean) / max(found.spread, 1e-3)


def z_scores(values: Floats) -> Floats:
    centred: Floats = values - values.mean()
    return centred / (float(np.sqrt(np.square(centred).mean())) + 1e-6)
