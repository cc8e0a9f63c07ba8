"""A figure about a growing history, worked out for its new items only."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from ctxkeeper.formats.json import Json

T = TypeVar("T")


class Running(Generic[T]):
    """`advance` takes the value so far and the items that follow. A session never changes an item."""

    def __init__(self, initial: T, advance: Callable[[T, Sequence[Json]], T]) -> None:
        self._initial, self._advance = initial, advance
        self._known: tuple[int, Json | None, T] = 0, None, initial  # one value, as threads may share it

    def of(self, history: Sequence[Json]) -> T:
        length, last, value = self._known
        if not (0 < length <= len(history) and history[length - 1] is last):
            length, value = 0, self._initial
        value = self._advance(value, history[length:])
        self._known = len(history), history[-1] if history else None, value
        return value
