"""Finds the earlier passages that bear on a turn."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctxkeeper.retrieval.index import Index, Retriever

__all__ = ["Index", "Retriever"]


def __getattr__(name: str) -> Any:
    """Reading a config imports this package, and should not pay for numpy and FAISS."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ctxkeeper.retrieval import index

    return getattr(index, name)
