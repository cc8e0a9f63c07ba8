"""The record of how each request was rewritten, from which any later request is replayed.

A rewrite is filed under the chain hash of the history up to the newest input of its request. It is
recorded before it is sent and never changes; when two workers race, the first writer wins.
"""

from collections import deque
from collections.abc import Callable
from functools import partial

from pydantic import TypeAdapter

from ctxkeeper.faults import Faults
from ctxkeeper.prompt.layout import Layout, Rewrite
from ctxkeeper.store.base import Record, Shelf

_CODEC = TypeAdapter(Rewrite)
_FIRST_READ = 8  # positions; each further read goes back eight times as far


class Journal:
    """One request's access to the rewrites of its ancestors."""

    def __init__(
        self, nodes: list[str], recent: deque[Layout], shelf: Shelf | None, kind: str, faults: Faults
    ) -> None:
        self._nodes = nodes
        self._shelf = shelf
        self._kind = kind
        self._faults = faults
        self._recent = recent  # this process's last few, which also bridge an outage of the store
        self._records: dict[str, list[Record]] = {}
        self._read_from = len(nodes)

    def at(self, position: int) -> list[Rewrite]:
        """The rewrites of the requests whose newest input was at that position, the likeliest last."""
        self._read_back_to(position)
        node = self._nodes[position]
        ours = {layout.rewrite.id: layout.rewrite for layout in self._recent if layout.rewrite.node == node}
        stored = (
            _CODEC.validate_json(record.value)
            for record in self._records.get(node, ())
            if record.variant not in ours
        )
        return [*sorted(stored, key=lambda rewrite: rewrite.created), *ours.values()]

    def newest(self, last: int, is_alike: Callable[[Rewrite], bool]) -> Layout | None:
        """The layout of the latest request at or before that position."""
        for position in range(last, -1, -1):
            if rewrites := self.at(position):
                return self.layout(sorted(rewrites, key=is_alike)[-1])
        return None

    def layout(self, rewrite: Rewrite) -> Layout | None:
        """All that is on the wire after a rewrite, or None if part of its past is lost."""
        known = {(layout.rewrite.node, layout.rewrite.id): layout for layout in self._recent}
        chain: list[Rewrite] = []
        while (rewrite.node, rewrite.id) not in known:
            chain.append(rewrite)
            if rewrite.parent is None:
                return Layout().then(*reversed(chain))
            position, parent_id = rewrite.parent
            parent = next((other for other in self.at(position) if other.id == parent_id), None)
            if parent is None:
                return None
            rewrite = parent
        return known[rewrite.node, rewrite.id].then(*reversed(chain))

    def record(self, layout: Layout) -> Layout:
        """File a layout's newest rewrite. Returns the layout to send, which is another worker's if it won."""
        rewrite = layout.rewrite
        ours = Record(rewrite.node, _CODEC.dump_json(rewrite), rewrite.id)
        if self._shelf:
            self._faults.attempt("store", partial(self._shelf.write, self._kind, [ours]))
        for record in self._read([rewrite.node]):
            if record.variant == ours.variant and record.value != ours.value:
                return self.layout(_CODEC.validate_json(record.value)) or layout
        return layout

    def remember(self, layout: Layout) -> None:
        if layout in self._recent:
            self._recent.remove(layout)
        self._recent.append(layout)

    def _read_back_to(self, position: int) -> None:
        if position < self._read_from:
            start = max(
                0, min(position, len(self._nodes) - _FIRST_READ * max(1, len(self._nodes) - self._read_from))
            )
            for record in self._read(self._nodes[start : self._read_from]):
                self._records.setdefault(record.key, []).append(record)
            self._read_from = start

    def _read(self, nodes: list[str]) -> list[Record]:
        return (
            self._shelf and self._faults.attempt("store", partial(self._shelf.read, self._kind, nodes))
        ) or []
