"""A branch's passages in the order they were said, with their terms and what else ranking needs."""

from collections import Counter
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from ctxkeeper.retrieval import speakers, splitting
from ctxkeeper.retrieval.lexical import Postings
from ctxkeeper.retrieval.passages import Header, Passage
from ctxkeeper.retrieval.targets import Targets
from ctxkeeper.transcript import RECALL_TOOL, Part, Span, Transcript

PassagePool = WeakValueDictionary[tuple[str, bool, int], Passage]

USER, ASSISTANT, CALL, RESULT = range(4)
SHORT_REPLY = 400  # characters; a reply this short is talk, and is embedded sentence by sentence
_PASSAGE_OVERHEAD = 750  # bytes of Python objects around each passage
_CALL_OVERHEAD = 900

_ROW = np.dtype(
    [
        *((field, np.int32) for field in Span._fields),
        ("source", np.int8),
        ("name", np.int64),  # the hash of the name that its message begins with
        ("day", np.int32),  # of the newest stamp so far
        ("terms", np.float32),
        ("first_person", np.float32),
        ("tells_time", bool),
        ("asks", bool),
        ("fresh_terms", np.float32),
    ],
    align=True,
)
_NO_HEADER = Header()


class Corpus:
    def __init__(self, transcript: Transcript, pool: PassagePool) -> None:
        self.transcript = transcript
        self.passages: list[Passage] = []
        self.postings = Postings()
        self._pool = pool
        self._table: NDArray[Any] = np.empty(0, _ROW)
        self._targets = Targets()
        self._first_rows = [0]  # of each message, then the total
        self._names: list[str] = []  # of each message
        self._name_counts: Counter[str] = Counter()
        self._bytes = 0

    @property
    def rows(self) -> NDArray[Any]:
        return self._table[: len(self.passages)]

    @property
    def size(self) -> int:
        return self._bytes + self._table.nbytes + self.postings.size + len(self._targets) * _CALL_OVERHEAD

    @property
    def today(self) -> int:
        return int(self.rows["day"][-1]) if self.passages else 0

    @property
    def names(self) -> list[str]:
        return speakers.participants(self._name_counts, len(self._names))

    def rows_before(self, position: int) -> int:
        return self._first_rows[min(max(position, 0), len(self._names))]

    def day_of(self, position: int) -> int:
        """For a message that has passages."""
        return int(self._table["day"][self._first_rows[position]])

    def spans(self, rows: NDArray[np.intp]) -> list[Span]:
        return [Span(*fields) for fields in self._table[list(Span._fields)][rows].tolist()]

    def extend(self) -> list[Passage]:
        """Read the messages that are new, and return their passages."""
        first, day, rows = len(self.passages), self.today, []
        for position in range(len(self._names), len(self.transcript)):
            name = ""
            for number, part in enumerate(self.transcript.messages[position].parts):
                if part.kind == "call":
                    self._targets.add(position, number, part)
                if (source := self._source(position, part)) is None:
                    continue
                header = Header.of(part.text) if source <= ASSISTANT else _NO_HEADER
                day, name = header.day or day, header.name or name
                by_sentence = source == USER or (source == ASSISTANT and len(part.text) <= SHORT_REPLY)
                for start, end in splitting.passages(part.text):
                    passage = self._add(part.text[start:end], by_sentence, 0 if start else header.length)
                    traits = len(passage.keys), passage.first_person, passage.tells_time, "?" in passage.text
                    rows.append((position, number, start, end, source, hash(name), day, *traits, 0))
            self._first_rows.append(len(self.passages))
            self._names.append(name)
            self._name_counts[name] += 1
        added = self.passages[first:]
        if added:
            if len(self.passages) > len(self._table):
                self._table = np.resize(self._table, len(self.passages) * 3 // 2)
            self.rows[first:] = rows
            self.rows["fresh_terms"][first:] = self.postings.add(first, [passage.keys for passage in added])
        return added

    def truncate(self, length: int) -> None:
        rows = self.rows_before(length)
        self._bytes -= sum(map(_bytes, self.passages[rows:]))
        self._name_counts.subtract(self._names[length:])
        del self.passages[rows:], self._first_rows[length + 1 :], self._names[length:]
        self.postings.truncate(rows)
        self._targets.truncate(length)

    def is_outdated(self, span: Span) -> bool:
        """Whether it is a tool call, or the result of one, that a later call has superseded."""
        part = self.transcript.part(span)
        if part.kind == "call":
            return self._targets.is_outdated(span.message, span.part)
        caller = self.transcript.caller(span.message, part.call_id) if part.kind == "result" else None
        return caller is not None and any(
            call.kind == "call" and call.call_id == part.call_id and self._targets.is_outdated(caller, number)
            for number, call in enumerate(self.transcript.messages[caller].parts)
        )

    def _source(self, position: int, part: Part) -> int | None:
        """Who wrote a part, or None if it is never recalled."""
        if part.kind == "text":
            return {"user": USER, "assistant": ASSISTANT}.get(
                self.transcript.messages[position].speaker(part)
            )
        if part.kind == "call":
            return None if part.tool == RECALL_TOOL else CALL
        if part.kind == "result":
            call = self.transcript.call_of(position, part)
            return None if call and call.tool == RECALL_TOOL else RESULT
        return None

    def _add(self, text: str, by_sentence: bool, body: int) -> Passage:
        key = (text, by_sentence, body)
        passage = self._pool.get(key) or self._pool.setdefault(key, Passage(*key))
        self.passages.append(passage)
        self._bytes += _bytes(passage)
        return passage


def _bytes(passage: Passage) -> int:
    return _PASSAGE_OVERHEAD + len(passage.text) + passage.keys.nbytes
