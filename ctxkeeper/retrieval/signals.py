"""What speaks for each passage being needed. Its score is their weighted sum: log-odds, up to a constant.

`benchmarks.ablation` shows what each group of signals is worth.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxkeeper.retrieval import lexical
from ctxkeeper.retrieval.corpus import USER, Corpus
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
MAX_TERMS = 16
RARE = 8  # passages
# The share of a matching term that a passage lends to the one so many places after it.
LENT = {1: 0.8, 2: 0.6, -1: 0.6, -2: 0.4}
TOLD_WITHIN_DAYS = 7  # people tell of a day in the week that follows it
_TOPIC = np.exp(-np.abs(np.arange(-15, 16)) / 6).astype(np.float32)


class Signals:
    """For the first `count` passages. Making it needs no vectors, so the query can be embedded meanwhile."""

    def __init__(self, corpus: Corpus, count: int, query: Query) -> None:
        self._rows = rows = corpus.rows[:count]
        wanted = sorted(query.terms | terms(query.context) if query.context else query.terms)
        found, self.holds = corpus.postings.rarest(lexical.keys(wanted), count, MAX_TERMS)
        holders = self.holds.sum(axis=1)
        idf = _idf(holders, count)
        unmatched = (min(len(wanted), MAX_TERMS) - len(idf)) * _idf(np.ones(1), count)[0]
        self.rarity = idf / max(idf.sum() + unmatched, 1e-6)
        self.is_exact = np.array([is_identifier(wanted[at]) for at in found], bool) & (holders <= RARE)
        self.weights = _weights(rows, query)
        self.priors = self._weigh(_priors(rows, query))

        signals = _word_matches(rows, self.holds, idf)
        if self.is_exact.any():
            signals["identifier"] = self.holds[self.is_exact].any(axis=0)
        if query.period:
            signals["in_period"] = _in_period(rows["day"], *query.period)
        self._words, self._wording = signals["words"], self._weigh(signals)

    def matches(self, meaning: Floats, *, is_reliable: bool) -> Floats:
        """The part of each score that is about the query's subject. `meaning` is in standard deviations."""
        match = (self._words + 2 * meaning) / 3
        answers_match = np.zeros_like(match)
        answers_match[1:] = (np.maximum(match, 0) * self._rows["asks"])[:-1]
        signals = {
            "meaning": meaning,
            "answers_match": answers_match,
            "topic_around": z_scores(np.convolve(match, _TOPIC)[len(_TOPIC) // 2 :][: len(match)]),
        }
        return self._wording + self._weigh(signals if is_reliable else signals | {"words_alone": self._words})

    def _weigh(self, signals: dict[str, Any]) -> Floats:
        weighted = (np.float32(self.weights[name]) * signal for name, signal in signals.items())
        total: Floats = reduce(np.add, weighted)
        return total


def z_scores(values: Floats) -> Floats:
    centred: Floats = values - values.sum() / len(values)
    return centred / (math.sqrt(np.square(centred).sum() / len(values)) + 1e-6)


def _weights(rows: NDArray[Any], query: Query) -> dict[str, float]:
    all_terms, users = rows["terms"].sum(), rows["terms"][rows["source"] == USER].sum()
    imbalance = min(max(math.log((all_terms - users + 1) / (users + 1)) / 1.5, 0), 1)
    if query.about_assistant:  # a reply's subject runs over its passages, as in talk
        imbalance = 0
    return {name: talk + imbalance * (assisted - talk) for name, (talk, assisted) in WEIGHTS.items()}


def _word_matches(rows: NDArray[Any], holds: NDArray[np.bool_], idf: Floats) -> dict[str, Any]:
    """How well each passage and its neighbours match. Terms score as in BM25, each counted once."""
    lengths = rows["terms"]
    matched = holds * (2.2 / (1.6 + 0.6 * lengths / max(lengths.sum() / len(rows), 1)))
    around = matched.copy()
    for step, share in LENT.items():
        later, earlier = np.s_[:, abs(step) :], np.s_[:, : -abs(step)]
        taker, giver = (later, earlier) if step > 0 else (earlier, later)
        np.maximum(around[taker], share * matched[giver], out=around[taker])
    return {
        "words": z_scores(np.einsum("t,tp->p", idf, matched)),
        "words_around": z_scores(np.einsum("t,tp->p", idf, around)),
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


def _idf(holders: NDArray[Any], count: int) -> Floats:
    idf: Floats = np.log1p((count - holders + 0.5) / (holders + 0.5)).astype(np.float32)
    return idf
