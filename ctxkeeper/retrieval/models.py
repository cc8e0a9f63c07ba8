"""The embedder and the reranker: loaded behind the conversation, checked, and allowed to fail."""

import logging
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ctxkeeper.retrieval import backends
from ctxkeeper.retrieval.choices import Embed, Rerank, is_onnx, name_of
from ctxkeeper.retrieval.guard import Guard, exiting, native_call
from ctxkeeper.text import digest, well_formed

log = logging.getLogger("ctxkeeper")

Floats = NDArray[np.float32]
T = TypeVar("T")

RETRY_SECONDS = 60.0
TURN_PATIENCE = 5.0  # seconds that a turn waits for a model, or for the worker's step
_PROBE = "A fixed sentence, whose vector tells one embedder from another."


class Loader(Generic[T]):
    """Loads a model on a thread of its own, so that no caller waits past its time limit."""

    def __init__(
        self, load: Callable[[], T], retry_seconds: float, fetch: Callable[[], object] = tuple
    ) -> None:
        self.model: T | None = None
        self.failure = ""
        self._load, self._fetch = load, fetch
        self._retry_seconds = retry_seconds
        self._guard = Guard()
        self._thread: threading.Thread | None = None
        self._began = self._next_try = 0.0

    def get(self, patience: float) -> T | None:
        """The model, if it is ready within `patience` seconds of when its loading began."""
        if self.model is None:
            with _starting:
                if not (self._thread and self._thread.is_alive()) and time.monotonic() >= self._next_try:
                    self._began = time.monotonic()
                    self._thread = threading.Thread(target=self._run, name="ctxkeeper-model", daemon=True)
                    self._thread.start()
            # With no network, a turn would otherwise stall at every retry.
            if self._thread and not (self.failure and self._retry_seconds and patience <= TURN_PATIENCE):
                self._thread.join(max(0, self._began + patience - time.monotonic()))
        return self.model

    def is_loading_after(self, seconds: float) -> bool:
        if self.get(0) is None and self._thread:
            self._thread.join(seconds)
            return self._thread.is_alive()
        return False

    def _run(self) -> None:
        try:
            self._fetch()  # a download, which an exit or a fork need not wait for
            with self._guard.held():
                if not exiting.is_set():
                    self.model, self.failure = self._load(), ""
        except Exception as error:
            self.failure, self._next_try = _cause(error), time.monotonic() + self._retry_seconds


_starting = threading.Lock()


class UnfitOutput(ValueError):
    """A model's output has the wrong shape. The message holds no chat text, so it may be shown."""


class Model(Generic[T]):
    """Turns a model's failures into None and a sentence for the report."""

    def __init__(self, loader: Loader[T], role: str, consequence: str) -> None:
        self.loader, self._role, self._consequence = loader, role, consequence
        self.problem = ""  # until it next works, for any conversation
        self.last_problem = ""
        self._has_loaded = False

    def ready(self, patience: float) -> T | None:
        model = self.loader.get(patience)
        if model is None and self.loader.failure:
            self._fail(f"could not be loaded ({self.loader.failure})")
        elif model is None and patience:
            self._fail("is still loading")
        elif model is not None and not self._has_loaded:
            self._has_loaded, self.problem = True, ""
        return model

    def run(self, patience: float, use: Callable[[T], Floats]) -> Floats | None:
        model = self.ready(patience)
        if model is None:
            return None
        try:
            with native_call():
                output = use(model)
        except Exception as error:
            self._fail(f"failed ({_cause(error)})")
            return None
        self.problem = ""
        return output

    def _fail(self, what: str) -> None:
        problem = f"The {self._role} {what}, so {self._consequence}."
        if problem != self.problem and not exiting.is_set():
            log.warning("%s It will be tried again. Check policies.retrieval.%s.", problem, self._role)
        self.problem = self.last_problem = problem


class Embedding(NamedTuple):
    queries: Embed
    passages: Embed
    dimensions: int
    kind: str  # names its vectors in a store

    @classmethod
    def probe(cls, name: str, queries: Embed, passages: Embed) -> "Embedding":
        vector = np.asarray(passages([_PROBE]), np.float32)
        if vector.ndim != 2 or len(vector) != 1 or not vector.size:
            raise UnfitOutput("it must return one vector for each text")
        # Two callables or folders may share a name, but hardly the largest component too.
        identity = digest(name, f"{vector.size} {vector.argmax()} {vector.argmin()}")
        return cls(queries, passages, vector.size, f"vectors-{identity.hex()[:16]}")

    def embed(self, texts: list[str], *, is_query: bool = False) -> Floats:
        output = (self.queries if is_query else self.passages)([well_formed(text) for text in texts])
        return unit(_checked(output, (len(texts), self.dimensions)))


def embedder(choice: str | Embed) -> Model[Embedding]:
    if isinstance(choice, str):
        loader = _named_embedder(choice)
    else:
        loader = Loader(lambda: Embedding.probe(name_of(choice), choice, choice), retry_seconds=0)
    return Model(loader, "embedder", "retrieval is lexical only")


def reranker(choice: str | Rerank) -> Model[Rerank]:
    loader = _named_reranker(choice) if isinstance(choice, str) else Loader(lambda: choice, 0)
    return Model(loader, "reranker", "passages are ranked without it")


def rerank(model: Rerank, query: str, texts: list[str]) -> Floats:
    return _checked(model(well_formed(query), [well_formed(text) for text in texts]), (len(texts),))


def unit(vectors: Floats, *, in_place: bool = False) -> Floats:
    lengths = np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-12)[..., None]
    scaled: Floats = np.divide(vectors, lengths, out=vectors if in_place else None)
    return scaled


@cache  # every Keeper in the process shares one copy of a named model
def _named_embedder(name: str) -> Loader[Embedding]:
    if not is_onnx(name):
        return Loader(lambda: Embedding.probe(name, *backends.open_sentence_transformer(name)), RETRY_SECONDS)
    fetch = cache(lambda: backends.fetch_onnx(name))

    def load() -> Embedding:
        embed = backends.open_onnx(*fetch())
        return Embedding.probe(name, embed, embed)

    return Loader(load, RETRY_SECONDS, fetch)


@cache
def _named_reranker(name: str) -> Loader[Rerank]:
    return Loader(lambda: backends.open_cross_encoder(name), RETRY_SECONDS)


def _checked(output: object, shape: tuple[int, ...]) -> Floats:
    numbers = np.asarray(output, np.float32)
    if numbers.shape != shape or not np.isfinite(numbers).all():
        raise UnfitOutput(f"it must return finite numbers in the shape {shape}, not {numbers.shape}")
    return numbers


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, UnfitOutput) else type(error).__name__
