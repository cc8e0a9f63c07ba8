"""Vectors for captured facts. A fact is some of the user's sentences, which the index has already embedded."""

from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np

from ctxkeeper.retrieval.corpus import Corpus
from ctxkeeper.retrieval.dense import Pieces
from ctxkeeper.retrieval.models import Floats, unit
from ctxkeeper.retrieval.passages import Passage, are_embedded
from ctxkeeper.transcript import Span

_SLOT_BYTES = 100


class Statements:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._slots: dict[Span, int] = {}
        self._vectors: Floats = np.empty((0, 0), np.float32)

    @property
    def size(self) -> int:
        return self._vectors.nbytes + len(self._slots) * _SLOT_BYTES

    def add(self, spans: Sequence[Span], catch_up: Callable[[Sequence[Passage]], bool]) -> bool:
        """Keep a vector for each span. False if some have to wait for the background."""
        new = {span: self._overlapping(span) for span in spans if span not in self._slots}
        is_complete = catch_up([passage for found in new.values() for passage, _ in found])
        for span, found in new.items():
            if found and are_embedded(passage for passage, _ in found):
                self._keep(span, found)
        return is_complete

    def cosines(self, spans: Sequence[Span], query: Floats) -> Floats:
        scores = np.zeros(len(self._slots) + 1, np.float32)  # the last stands for every unknown span
        if self._slots:
            scores[:-1] = np.vecdot(self._vectors[: len(self._slots)], query)
        return scores[np.fromiter(map(self._slots.get, spans, repeat(-1)), np.intp, len(spans))]

    def truncate(self, length: int) -> None:
        kept = {span: slot for span, slot in self._slots.items() if span.message < length}
        if len(kept) < len(self._slots):
            self._vectors = self._vectors[list(kept.values())]
            self._slots = {span: slot for slot, span in enumerate(kept)}

    def _overlapping(self, span: Span) -> list[tuple[Passage, int]]:
        """The passages that share text with a span, each with where it starts."""
        corpus = self._corpus
        first = corpus.rows_before(span.message)
        rows = corpus.rows[first : corpus.rows_before(span.message + 1)]
        shares = (rows["part"] == span.part) & (rows["start"] < span.end) & (rows["end"] > span.start)
        return [(corpus.passages[first + at], int(rows["start"][at])) for at in np.flatnonzero(shares)]

    def _keep(self, span: Span, found: list[tuple[Passage, int]]) -> None:
        pieces = Pieces.of([passage for passage, _ in found]).vectors
        shared = [
            max(0, min(offset + end, span.end) - max(offset + start, span.start))
            for passage, offset in found
            for start, end in passage.pieces()
        ]
        slot = len(self._slots)
        if slot == len(self._vectors):
            self._vectors = np.resize(self._vectors, (slot * 3 // 2 + 8, pieces.shape[1]))
        self._vectors[slot] = unit(np.sqrt(np.array(shared, np.float32)) @ pieces)
        self._slots[span] = slot
