"""The searchable copy of one branch."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxkeeper.retrieval import gate, models
from ctxkeeper.retrieval.corpus import Corpus
from ctxkeeper.retrieval.dense import Vectors
from ctxkeeper.retrieval.models import Floats, Model, unit
from ctxkeeper.retrieval.query import Query, wording
from ctxkeeper.retrieval.ranking import Extent, rank
from ctxkeeper.retrieval.retriever import Retriever
from ctxkeeper.retrieval.search import Search
from ctxkeeper.retrieval.signals import Signals
from ctxkeeper.retrieval.statements import Statements
from ctxkeeper.store.base import Shelf
from ctxkeeper.transcript import Span, Transcript

INCOMPLETE = "The index is not yet complete, so part of the history was searched by its words alone."
MIN_CANDIDATES = 32
RERANKED = 100
RERANKER_WEIGHT = 0.5
CONTEXT_WEIGHT = 0.6  # of the message before, in a follow-up's vector


class Index:
    """Not thread-safe: its branch's lock covers every call."""

    def __init__(self, retriever: Retriever, transcript: Transcript, shelf: Shelf | None = None) -> None:
        self._retriever = retriever
        self.corpus = Corpus(transcript, retriever.passages)
        self._vectors = retriever.embedder and Vectors(retriever, retriever.embedder, shelf)
        self._statements = Statements(self.corpus)
        self._begin_turn()

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        return self.corpus.size + self._statements.size + (self._vectors.size if self._vectors else 0)

    @property
    def degraded(self) -> tuple[str, ...]:
        used: list[Model[Any]] = [
            model for model in (self._retriever.embedder, self._retriever.reranker) if model
        ]
        problems = [model.last_problem if model in self._failed else model.problem for model in used]
        if self._vectors:
            is_lagging = self._was_incomplete and not problems[0]
            problems += [INCOMPLETE if is_lagging else "", self._vectors.store_problem]
        return tuple(filter(None, problems))

    def update(self, *, wait: bool = False, expected: str = "") -> None:
        """Index the new messages: their words now, and their vectors in the background unless `wait`.

        `expected` is the message that this turn is likely to search for. Its embedding begins at once.
        """
        self._begin_turn()
        if expected and self._retriever.can_embed_aside:
            text = wording(expected, self.corpus.names).text
            self._begun[text] = self._retriever.begin_embedding(text)
        added = self.corpus.extend()
        if reranker := self._retriever.reranker:
            reranker.ready(self._retriever.patience if wait else 0)
        if self._vectors:
            self._vectors.add(added)
            if wait:
                self._vectors.drain(self.corpus.passages[self._vectors.rows :])
                self._vectors.admit(self.corpus.passages, self._settled_rows())
            self._vectors.start()

    def truncate(self, length: int) -> None:
        """Drop the messages from that position on."""
        self._begin_turn()
        if self._vectors:
            self._vectors.truncate(self.corpus.passages, self.corpus.rows_before(length))
        self._statements.truncate(length)
        self.corpus.truncate(length)

    def close(self) -> None:
        if self._vectors:
            self._vectors.close()
        self.truncate(0)

    def search(self, message: str, anchor: int, near_from: int, candidates: int) -> Search | None:
        """Rank what was said before position `anchor`. A turn searches once, however often it asks."""
        count = self.corpus.rows_before(anchor)
        if count and (message, anchor) not in self._searches:
            far = min(count, self.corpus.rows_before(near_from + 1))
            extent = Extent(count, far, max(candidates, MIN_CANDIDATES))
            self._searches[message, anchor] = self._rank(self._read(message), extent)
        return self._searches.get((message, anchor))

    def rerank(self, search: Search, among: NDArray[np.bool_]) -> None:
        """Let the reranker, if there is one, adjust the scores of the best candidates."""
        reranker, ranking = self._retriever.reranker, search.ranking
        if not reranker or search.is_reranked or not among.any():
            return
        search.is_reranked = True
        asked = f"{search.query.context} {search.query.said}".strip()
        best = ranking.best_first(among)[:RERANKED]
        texts = [search.passages[at].text for at in best]
        scores = reranker.run(self._retriever.turn_patience, lambda model: models.rerank(model, asked, texts))
        if scores is None:
            self._failed.add(reranker)
        else:
            ranking.scores[best] += RERANKER_WEIGHT * (scores - scores.min()) / (scores.std() + 1e-9)

    def lookup(self, query: str, limit: int) -> list[Span]:
        """The passages of the whole history that best match a query, best first."""
        count = len(self.corpus.passages)
        if not count or not query.strip():
            return []
        asked = replace(Query.read(query, "", self.corpus.names, self.corpus.today), about_assistant=True)
        search = self._rank(asked, Extent(count, count, max(4 * limit, MIN_CANDIDATES)))
        related = gate.related(search.ranking)
        self.rerank(search, related)
        spans = [search.spans[at] for at in search.ranking.best_first(related)]
        return [span for span in spans if not self.corpus.is_outdated(span)][:limit]

    def similarity(self, query: str, spans: Sequence[Span]) -> Floats | None:
        """Each span's cosine with the query, or None with no embedder. One not yet embedded scores 0."""
        asked = self._read(query)
        if not self._vectors or (vector := self._embed(asked)) is None:
            return None
        catch_up = partial(self._vectors.catch_up, is_urgent=asked.wants_answer)
        self._was_incomplete |= not self._statements.add(spans, catch_up)
        return self._statements.cosines(spans, vector)

    def _begin_turn(self) -> None:
        self._searches: dict[tuple[str, int], Search] = {}
        self._queries: dict[str, Query] = {}
        self._embedded: dict[Query, Floats | None] = {}
        self._begun: dict[str, Future[Floats | None] | None] = {}
        self._was_incomplete = False
        self._failed: set[Model[Any]] = set()  # on this turn

    def _settled_rows(self) -> int:
        """Leaves out the newest exchange. No turn can count on its vectors, so none may depend on them."""
        return self.corpus.rows_before(len(self.corpus.transcript) - 2)

    def _read(self, message: str) -> Query:
        if message not in self._queries:
            transcript = self.corpus.transcript
            previous = "".join(transcript.messages[at].user_text for at in transcript.requests[-2:-1])
            self._queries[message] = Query.read(message, previous, self.corpus.names, self.corpus.today)
        return self._queries[message]

    def _embed(self, query: Query) -> Floats | None:
        if query not in self._embedded:
            embed, begun = self._retriever.embed_query, self._begun.get(query.text)
            vector = begun.result() if begun else embed(query.text)
            context = embed(query.context) if query.context else None
            if vector is not None and context is not None:
                vector = unit(vector + CONTEXT_WEIGHT * context)
            if vector is None and self._retriever.embedder:
                self._failed.add(self._retriever.embedder)
            self._embedded[query] = vector
        return self._embedded[query]

    def _rank(self, query: Query, extent: Extent) -> Search:
        vectors, passages = self._vectors, self.corpus.passages
        signals, found = Signals(self.corpus, extent.rows, query), None
        if vectors:
            self._was_incomplete |= not vectors.catch_up(
                passages[vectors.rows : extent.far], is_urgent=query.wants_answer
            )
            vectors.admit(passages, max(extent.far, self._settled_rows()))
            if vectors.rows and (vector := self._embed(query)) is not None:
                found = vectors.search(vector)
        ranking = rank(self.corpus, extent, query, signals, found)
        return Search(self.corpus, query, ranking, found.query if found else None)
