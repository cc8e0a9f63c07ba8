"""What all of one Keeper's branches share: the models, the threads that run them, and the passages."""

from concurrent.futures import Future
from weakref import WeakValueDictionary

from ctxkeeper.retrieval import models
from ctxkeeper.retrieval.choices import Choices, is_onnx
from ctxkeeper.retrieval.corpus import PassagePool
from ctxkeeper.retrieval.models import TURN_PATIENCE, Floats
from ctxkeeper.retrieval.query import gist
from ctxkeeper.retrieval.sideline import Sideline
from ctxkeeper.retrieval.worker import Worker

_sideline = Sideline()


class Retriever:
    """Making it loads nothing and starts nothing."""

    def __init__(self, settings: Choices) -> None:
        self.patience = settings.load_timeout
        self.turn_patience = min(TURN_PATIENCE, self.patience)
        self.embedder = models.embedder(settings.embedder) if settings.embedder else None
        self.reranker = models.reranker(settings.reranker) if settings.reranker else None
        self.worker = Worker()
        self.passages: PassagePool = WeakValueDictionary()  # each lives as long as some branch holds it
        # Any other embedder may have threads of its own, or be a service that charges for a guess.
        self._is_built_in = isinstance(settings.embedder, str) and is_onnx(settings.embedder)

    def embed_query(self, text: str) -> Floats | None:
        if self.embedder is None:
            return None
        vectors = self.embedder.run(
            self.turn_patience, lambda model: model.embed([gist(text)], is_query=True)
        )
        return None if vectors is None else vectors[0]

    @property
    def can_embed_aside(self) -> bool:
        """Whether the model is ready, and indexing has not taken a second core already."""
        is_ready = self._is_built_in and self.embedder and self.embedder.loader.model
        return bool(is_ready) and not self.worker.is_busy

    def begin_embedding(self, text: str) -> Future[Floats | None] | None:
        """`embed_query` on a second core, unless another turn has it."""
        return _sideline.start(lambda: self.embed_query(text))
