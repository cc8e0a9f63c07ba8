"""What is known of a passage from its text alone, and so is shared by every branch that holds it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctxkeeper.retrieval import dates, lexical, speakers, splitting
from ctxkeeper.retrieval.terms import terms

MIN_PIECE = 24  # characters; a shorter sentence says too little to be embedded alone

_FIRST_PERSON = frozenset(("i", "my", "me", "we", "our"))
_TIME_WORDS = frozenset(
    """yesterday today tonight tomorrow ago last next recently since just weekend week weeks month months year
    years monday tuesday wednesday thursday friday saturday sunday""".split()  # noqa: SIM905
)
_LETTERS = bytes(ord(chr(byte).lower()) if byte < 128 and chr(byte).isalpha() else 32 for byte in range(256))


@dataclass(frozen=True, slots=True)
class Header:
    """The date and the speaker's name that an app may put in front of a message's words."""

    day: int = 0
    name: str = ""
    length: int = 0

    @classmethod
    def of(cls, text: str) -> "Header":
        day, length = dates.stamp(text)
        name = speakers.LABEL.match(text, length)
        return cls(day, name[1], name.end()) if name else cls(day, "", length)


class Passage:
    """`by_sentence` gives each sentence its own vector, so that an aside is found inside other talk."""

    __slots__ = ("__weakref__", "body", "by_sentence", "codes", "first_person", "keys", "tells_time", "text")

    def __init__(self, text: str, by_sentence: bool, body: int) -> None:
        self.text = text
        self.by_sentence = by_sentence
        self.body = body if body < len(text) else 0  # where the words start, after any header
        self.keys = lexical.keys(terms(text))
        words = text[self.body :].encode(errors="replace").translate(_LETTERS).decode().split()
        self.first_person = sum(map(_FIRST_PERSON.__contains__, words))
        self.tells_time = not _TIME_WORDS.isdisjoint(words)
        self.codes: NDArray[np.int8] | None = None  # a row for each piece, once it is embedded

    def pieces(self) -> list[tuple[int, int]]:
        """The start and end of each stretch of the text that has a vector."""
        return self.sentences() if self.by_sentence else [(self.body, len(self.text))]

    def sentences(self) -> list[tuple[int, int]]:
        found = [(self.body, self.body)]
        for start, end in splitting.sentences(self.text):
            if found[-1][1] - found[-1][0] >= MIN_PIECE and len(self.text) - start >= MIN_PIECE:
                found.append((start, end))
            else:
                found[-1] = (found[-1][0], end)
        return found


def are_embedded(passages: Iterable[Passage]) -> bool:
    return all(passage.codes is not None for passage in passages)
