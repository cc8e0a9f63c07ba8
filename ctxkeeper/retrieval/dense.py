"""One branch's vectors: made in the background, saved to its shelf, and searched with FAISS."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from ctxkeeper.errors import StoreError
from ctxkeeper.retrieval.guard import native_call
from ctxkeeper.retrieval.models import TURN_PATIENCE, Embedding, Floats, Model, unit
from ctxkeeper.retrieval.passages import Passage, are_embedded
from ctxkeeper.retrieval.retriever import Retriever
from ctxkeeper.store.base import Record, Shelf
from ctxkeeper.text import digest

BATCH = 8  # passages in one background step
SMALL_BACKLOG = 48_000  # characters that a turn will embed itself: about half a second by default
_CHUNK = 512  # passages in one read of the shelf, or one addition to FAISS


class Similarities(NamedTuple):
    """A query's cosine with each embedded passage."""

    query: Floats
    cosines: Floats
    mean: float
    spread: float

    def standard(self, cosines: Floats) -> Floats:
        return (cosines - self.mean) / max(self.spread, 1e-3)


class Pieces(NamedTuple):
    """The unit vectors of some embedded passages' pieces, and where each passage's begin."""

    vectors: Floats
    starts: NDArray[np.intp]

    @classmethod
    def of(cls, passages: Sequence[Passage]) -> "Pieces":
        codes = _codes(passages)
        starts = np.fromiter(accumulate(map(len, codes), initial=0), np.intp, len(codes))
        return cls(unit(np.concatenate(codes, dtype=np.float32), in_place=True), starts)

    def closest(self, vector: Floats) -> Floats:
        """For each passage, the cosine of its piece that is most like the vector."""
        return np.maximum.reduceat(np.vecdot(self.vectors, vector), self.starts)


class Vectors:
    """The worker only fills in `Passage.codes`. FAISS is touched by the turn alone, so it needs no lock."""

    def __init__(self, retriever: Retriever, embedder: Model[Embedding], shelf: Shelf | None) -> None:
        self._retriever, self._embedder, self._shelf = retriever, embedder, shelf
        self._worker = retriever.worker
        self._unread: deque[Passage] = deque()  # not yet looked for on the shelf
        self._to_do: deque[Passage] = deque()  # to embed, to save, or both
        self._unsaved: list[Passage] = []
        self._is_behind = False  # the background had not finished with earlier turns when this one began
        self._faiss: Any = None
        self._code_bytes = 0
        self.store_problem = ""

    @property
    def rows(self) -> int:
        """How many passages, from the first on, can be searched."""
        return int(self._faiss.ntotal) if self._faiss else 0

    @property
    def size(self) -> int:
        return self._code_bytes + (self.rows * int(self._faiss.code_size) if self._faiss else 0)

    def add(self, passages: Sequence[Passage]) -> None:
        self._is_behind = bool(self._unread or self._to_do) and self._worker.has(self._step_when_loaded)
        if self._shelf:
            self._unread.extend(passages)
        else:
            self._to_do.extend(passage for passage in passages if passage.codes is None)

    def start(self) -> None:
        """Work through the backlog behind the conversation."""
        if self._unread or self._to_do:
            self._worker.submit(self._step_when_loaded)

    def drain(self, passages: Sequence[Passage]) -> None:
        """Work through the backlog now, unless these passages have their vectors and nothing is to be saved."""
        is_ready = self._embedder.ready(self._retriever.patience) is not None
        has_more = is_ready and bool(self._shelf or not are_embedded(passages))
        while has_more:
            with self._worker.held():
                has_more = self._step()

    def catch_up(self, passages: Sequence[Passage], *, is_urgent: bool) -> bool:
        """Give these passages their vectors now, if the shelf has them or they are few.

        Unless that is urgent, a turn does not wait for the background to finish what earlier turns gave it.
        """
        if are_embedded(passages):
            return True
        if self._is_behind and not is_urgent:
            return False
        if not self._shelf and not _are_few(passages):
            return False
        model = self._embedder.ready(self._retriever.turn_patience)
        with self._worker.held(TURN_PATIENCE if model else 0) as is_held:
            if not (model and is_held):
                return False
            while self._unread:
                self._read(model)
            return _are_few(passages) and self._embed(passages)

    def admit(self, passages: Sequence[Passage], rows: int) -> None:
        """Move into FAISS those of the first `rows` passages that are ready, in order."""
        while self.rows < rows:
            following = passages[self.rows : min(rows, self.rows + _CHUNK)]
            ready = list(takewhile(lambda passage: passage.codes is not None, following))
            if not ready:
                return
            pieces, starts = Pieces.of(ready)
            lengths = np.array([end - start for one in ready for start, end in one.pieces()], np.float32)
            if self._faiss is None:
                self._faiss = faiss.IndexFlatIP(pieces.shape[1])
            with _in_faiss():
                self._faiss.add(unit(np.add.reduceat(pieces * np.sqrt(lengths)[:, None], starts)))
            self._code_bytes += pieces.size

    def search(self, query: Floats) -> Similarities:
        with _in_faiss():
            # Every row's cosine is a signal for its neighbours, and with no ranking to keep they are cheap.
            _, found, rows = self._faiss.range_search(query[None], -np.inf)
        cosines = np.zeros(self.rows, np.float32)
        cosines[rows] = found
        mean = float(cosines.sum()) / len(cosines)
        return Similarities(query, cosines, mean, math.sqrt(np.square(cosines - mean).sum() / len(cosines)))

    def truncate(self, passages: Sequence[Passage], rows: int) -> None:
        if rows < self.rows:
            self._code_bytes -= sum(codes.size for codes in _codes(passages[rows : self.rows]))
            self._faiss.remove_ids(faiss.IDSelectorRange(rows, self.rows))

    def close(self) -> None:
        self._worker.cancel(self._step_when_loaded)
        # New queues, so that a step under way finds its own as it left them.
        self._unread, self._to_do, self._unsaved = deque(), deque(), []
        self._faiss, self._code_bytes = None, 0

    def _step_when_loaded(self) -> bool:
        """While the model loads, each step is a short wait, so that an exit or a fork is not held up."""
        return self._embedder.loader.is_loading_after(0.05) or self._step()

    def _step(self) -> bool:
        model = self._embedder.ready(0)
        if model is None:
            return False
        if self._unread:
            self._read(model)
            return True
        queue = self._to_do
        batch = _take(queue, BATCH)
        if not self._embed(batch):
            queue.extendleft(reversed(batch))
            return False
        if self._shelf and batch:
            self._save(model, batch)
        return bool(self._to_do)

    def _save(self, model: Embedding, batch: list[Passage]) -> None:
        """What an outage kept from the shelf goes back in the queue once a write succeeds."""
        assert self._shelf
        queue, unsaved = self._to_do, self._unsaved
        records = [
            Record(_key(one), codes.tobytes()) for one, codes in zip(batch, _codes(batch), strict=True)
        ]
        unsaved += batch
        with self._noting_store_errors():
            self._shelf.write(model.kind, records)
            queue.extend(unsaved[: -len(batch)])
            unsaved.clear()

    def _read(self, model: Embedding) -> None:
        assert self._shelf
        queue, saved = self._to_do, {}
        wanted = {_key(passage): passage for passage in _take(self._unread, _CHUNK)}
        with self._noting_store_errors():
            saved = {record.key: record.value for record in self._shelf.read(model.kind, list(wanted))}
        for key, passage in wanted.items():
            if len(saved.get(key, b"")) != len(passage.pieces()) * model.dimensions:
                queue.append(passage)
            elif passage.codes is None:
                passage.codes = np.frombuffer(saved[key], np.int8).reshape(-1, model.dimensions)

    def _embed(self, passages: Sequence[Passage]) -> bool:
        missing = {passage: passage.pieces() for passage in passages if passage.codes is None}
        if not missing:
            return True
        texts = [passage.text[start:end] for passage, pieces in missing.items() for start, end in pieces]
        vectors = self._embedder.run(0, lambda model: model.embed(texts))
        if vectors is None:
            return False
        # A byte for each component, on the row's own scale, which a cosine does not depend on.
        codes = np.rint(vectors * 127 / np.abs(vectors).max(axis=1, keepdims=True).clip(1e-12)).astype(
            np.int8
        )
        for passage, pieces in missing.items():
            passage.codes, codes = codes[: len(pieces)].copy(), codes[len(pieces) :]
        return True

    @contextmanager
    def _noting_store_errors(self) -> Iterator[None]:
        try:
            yield
            self.store_problem = ""
        except StoreError:
            self.store_problem = "The store could not keep vectors; they will be saved once it can."


def _codes(passages: Sequence[Passage]) -> list[NDArray[np.int8]]:
    return [passage.codes for passage in passages if passage.codes is not None]


def _are_few(passages: Sequence[Passage]) -> bool:
    left = SMALL_BACKLOG
    return all((left := left - len(passage.text)) >= 0 for passage in passages if passage.codes is None)


def _take(queue: deque[Passage], count: int) -> list[Passage]:
    return [queue.popleft() for _ in range(min(count, len(queue)))]


def _key(passage: Passage) -> str:
    return digest(passage.text, f"{passage.body} {passage.by_sentence}").hex()


@contextmanager
def _in_faiss() -> Iterator[None]:
    """On one thread: OpenMP's pool would take the app's cores, and hangs in a forked child."""
    threads = faiss.omp_get_max_threads()  # the setting is per thread
    faiss.omp_set_num_threads(1)
    try:
        with native_call():
            yield
    finally:
        faiss.omp_set_num_threads(threads)
