"""One query's candidates. What only a turn that recalls will need is worked out when it is asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxkeeper.lazy import cached_property
from ctxkeeper.retrieval.corpus import Corpus
from ctxkeeper.retrieval.dense import Pieces
from ctxkeeper.retrieval.models import Floats
from ctxkeeper.retrieval.passages import Passage
from ctxkeeper.retrieval.query import Query
from ctxkeeper.retrieval.ranking import Ranking
from ctxkeeper.retrieval.signals import z_scores
from ctxkeeper.retrieval.terms import terms
from ctxkeeper.transcript import Span

HOP_SEEDS = 3
HOP_WEIGHT = 0.4


@dataclass
class Search:
    corpus: Corpus
    query: Query
    ranking: Ranking
    vector: Floats | None
    is_reranked: bool = False
    has_hopped: bool = False

    @cached_property
    def spans(self) -> list[Span]:
        return self.corpus.spans(self.ranking.rows)

    @cached_property
    def passages(self) -> list[Passage]:
        return [self.corpus.passages[row] for row in self.ranking.rows.tolist()]

    @cached_property
    def table(self) -> NDArray[Any]:
        return self.corpus.rows[self.ranking.rows]

    def hop(self, among: NDArray[np.bool_]) -> None:
        """Favour candidates that resemble the best ones: other items of a list are more like them than the query."""
        pieces = self.ranking.pieces
        if self.has_hopped or pieces is None or self.vector is None:
            return
        best = [at for at in self.ranking.best_first(among) if at < len(pieces.starts)]
        if len(best) <= HOP_SEEDS:
            return
        self.has_hopped = True
        bounds = [*pieces.starts.tolist(), None]
        leaders = (pieces.vectors[bounds[at] : bounds[at + 1]] for at in best[:HOP_SEEDS])
        seeds = [vectors[np.vecdot(vectors, self.vector).argmax()] for vectors in leaders]
        alike = pieces.closest(np.add.reduce(seeds) / HOP_SEEDS)
        self.ranking.scores[best] += HOP_WEIGHT * z_scores(alike[best])

    def best_sentence(self, at: int) -> Span:
        """The part of a candidate that best matches the query."""
        span, passage, wanted = self.spans[at], self.passages[at], self.query.terms
        sentences = passage.sentences()
        shared = [len(wanted & terms(passage.text[start:end])) for start, end in sentences]
        scores = np.array(shared, np.float32) / max(len(wanted), 1)
        if self.vector is not None and passage.codes is not None:
            scores += np.vecdot(Pieces.of([passage]).vectors, self.vector)
        start, end = sentences[scores.argmax()]
        start = 0 if start == passage.body else start  # the header says who spoke, and when
        return span._replace(start=span.start + start, end=span.start + end)
