"""Inverted lists, held as sorted arrays so that neither a term nor a posting is a Python object."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.int64]

# A posting is a term's hash in the high bits and a passage's row in the low ones.
_ROW_BITS = 24
_ROW = (1 << _ROW_BITS) - 1
_MAX_RECENT = 8_192
FRESH_AFTER = 60  # passages


def keys(terms: Iterable[str]) -> Keys:
    """Valid in this process only, as Python's hashes are."""
    return np.fromiter(map(hash, terms), np.int64) & ~_ROW


class Postings:
    """New postings join a short array, which is merged into the long one only now and then."""

    def __init__(self) -> None:
        self._settled: Keys = np.empty(0, np.int64)
        self._recent: Keys = np.empty(0, np.int64)
        self._settled_rows = 0

    @property
    def size(self) -> int:
        return self._settled.nbytes + self._recent.nbytes

    def add(self, first_row: int, passages: Sequence[Keys]) -> NDArray[np.intp]:
        """Index the passages that follow, and return how many terms each has that were not used lately."""
        rows = np.repeat(np.arange(first_row, first_row + len(passages)), [len(terms) for terms in passages])
        added = np.sort(np.concatenate(passages) | rows)
        lately = added - np.minimum(added & _ROW, FRESH_AFTER)  # the same term, that many passages back
        is_fresh = np.ones(len(added), bool)
        is_fresh[1:] = added[:-1] < lately[1:]
        for known in (self._settled, self._recent):
            is_fresh &= known.searchsorted(lately) == known.searchsorted(added)
        self._recent = _merge(self._recent, added)
        if len(self._recent) > _MAX_RECENT:
            self._settled, self._recent = _merge(self._settled, self._recent), np.empty(0, np.int64)
            self._settled_rows = first_row + len(passages)
        return np.bincount((added[is_fresh] & _ROW) - first_row, minlength=len(passages))

    def truncate(self, rows: int) -> None:
        self._recent = self._recent[(self._recent & _ROW) < rows]
        if rows < self._settled_rows:
            self._settled, self._settled_rows = self._settled[(self._settled & _ROW) < rows], rows

    def rarest(self, terms: Keys, rows: int, limit: int) -> tuple[list[int], NDArray[np.bool_]]:
        """The places of the rarest terms that the first `rows` passages use, and which passages hold each."""
        lists = [
            (known, known.searchsorted(terms), known.searchsorted(terms | rows))
            for known in (self._settled, self._recent)
        ]
        counts = np.sum([ends - starts for _, starts, ends in lists], axis=0)
        chosen = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :][:limit]
        holds = np.zeros((len(chosen), rows), bool)
        for known, starts, ends in lists:
            for line, start, end in zip(holds, starts[chosen].tolist(), ends[chosen].tolist(), strict=True):
                if start < end:
                    line[known[start:end] & _ROW] = True
        return chosen.tolist(), holds


def _merge(first: Keys, second: Keys) -> Keys:
    return np.sort(np.concatenate([first, second]), kind="stable")  # linear on two sorted runs
