"""The facts that the user has stated on one branch of a conversation."""

import re
from dataclasses import replace
from typing import NamedTuple

from ctxkeeper.calls import Ask
from ctxkeeper.capture.extractor import KNOWN_SHOWN, Extractor, Quote, next_batch, quotes_in
from ctxkeeper.capture.personal_cues import ATTRIBUTE_IS
from ctxkeeper.capture.recognise import statements
from ctxkeeper.facts import Fact
from ctxkeeper.store.base import Shelf
from ctxkeeper.text import digest
from ctxkeeper.transcript import Span, Transcript

# A sentence that gives one attribute a value and says nothing else, so that dropping it loses nothing else.
_SOLE_VALUE = re.compile(
    r"(?:(?:by the way|btw|actually|also|oh|correction|update|sorry|no|fyi)[,:]? ){0,2}"
    rf"(?:my|our) (?:new )?{ATTRIBUTE_IS} (?!also |and |or )(?:(?! and | but | or )[^,;]){{1,40}}"
)
_ANNOUNCES_CHANGE = re.compile(r"\b(?:is now|are now|now$|(?:my|our) new|changed to|^correction)\b")
_MAY_HAVE_SEVERAL = re.compile(r"allerg|deadline|\b(?:other|second|sons?|daughters?|friends?)\b")


class _Said(NamedTuple):
    span: Span
    fact: Fact
    subject: str = ""  # what it gives a value to, where that is known
    replaces: bool = False  # certainly takes the place of the last value of its subject


class Captured:
    """Reads each user message once. `facts` holds what still stands, oldest first."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._read = 0
        self._recognised: list[_Said] = []
        self._extracted: list[_Said] = []
        self._batch_ends = [0]
        self._standing: dict[str, Fact] = {}  # by wording, so that a repeat counts once
        self._subjects: dict[str, list[str]] = {}  # the standing wordings about each
        self.facts: list[Fact] = []

    def update(self) -> None:
        """Recognise the statements in the messages that were added since the last call."""
        known = len(self._recognised)
        for position in range(self._read, len(self._transcript)):
            if self._transcript.messages[position].is_input:
                for part in self._transcript.spans(position):
                    self._recognise(part)
        self._read = len(self._transcript)
        self._admit(self._recognised[known:])

    def truncate(self, length: int) -> None:
        """Drop the facts of the messages from `length` on, which restores any that they replaced."""
        self._read = min(self._read, length)
        while self._batch_ends[-1] > length:
            self._batch_ends.pop()
        dropped = _drop_from(self._recognised, length) + _drop_from(self._extracted, self._batch_ends[-1])
        if dropped:
            self._rebuild()

    def extract(self, ask: Ask, shelf: Shelf, settings: Extractor, model: str) -> None:
        """Have a model read each full batch of user messages. A call that fails raises, and loses nothing."""
        calls, before = 0, len(self._extracted)
        try:
            while calls < settings.max_calls:
                batch = next_batch(self._transcript, self._batch_ends[-1], settings)
                if not batch:
                    break
                known = {said.subject: said.fact.text for said in self._extracted[-KNOWN_SHOWN:]}
                quotes, asked = quotes_in(self._transcript, batch, known, ask, shelf, settings.model or model)
                calls += asked
                self._batch_ends.append(batch[-1].message + 1)
                self._extracted += map(self._from_quote, quotes)
        finally:
            if len(self._extracted) > before:
                self._rebuild()

    def _recognise(self, part: Span) -> None:
        for found in statements(self._transcript.text(part)):
            span = part._replace(start=found.start, end=found.end)
            text = self._transcript.text(span)
            key = f"{found.kind}-{digest(_wording(text)).hex()[:8]}"
            fact = Fact(key, text, found.kind, span, self._transcript.turns[span.message], found.firm)
            self._recognised.append(
                _Said(span, fact, *_subject(text)) if found.kind == "personal" else _Said(span, fact)
            )

    def _from_quote(self, quote: Quote) -> _Said:
        text = self._transcript.text(quote.span)
        key = f"{quote.key}-{digest(_wording(text)).hex()[:4]}"
        fact = Fact(key, text, quote.kind, quote.span, self._transcript.turns[quote.span.message])
        return _Said(quote.span, fact, quote.key, quote.replaces)

    def _admit(self, new: list[_Said]) -> None:
        for said in new:
            wording = _wording(said.fact.text)
            self._standing.pop(wording, None)
            if said.subject:
                earlier = self._subjects.setdefault(said.subject, [])
                # With two earlier values, we cannot tell which one the user means to replace.
                if said.replaces and len(earlier) == 1:
                    self._standing.pop(earlier.pop(), None)
                if wording not in earlier[-2:]:
                    earlier.append(wording)
            self._standing[wording] = said.fact
        if new:
            self.facts = list(self._standing.values())

    def _rebuild(self) -> None:
        self._standing, self._subjects, self.facts = {}, {}, []
        self._admit(_merged(self._recognised, self._extracted))


def _wording(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!。")


def _subject(text: str) -> tuple[str, bool]:
    """The attribute to which a sentence gives its one value, and whether it says that the value changed."""
    wording = _wording(text)
    found = _SOLE_VALUE.fullmatch(wording)
    if found is None or _MAY_HAVE_SEVERAL.search(found["attribute"]):
        return "", False
    return "my " + found["attribute"], bool(_ANNOUNCES_CHANGE.search(wording))


def _drop_from(said: list[_Said], position: int) -> int:
    before = len(said)
    while said and said[-1].span.message >= position:
        said.pop()
    return before - len(said)


def _merged(recognised: list[_Said], extracted: list[_Said]) -> list[_Said]:
    """Both in the order said. Where one holds the other's words, the longer stands for both."""
    merged: list[_Said] = []
    for said in sorted([*extracted, *recognised], key=lambda said: (said.span[:3], -said.span.end)):
        if merged and merged[-1].span.holds(said.span) and not said.replaces:
            last = merged[-1]
            merged[-1] = last._replace(fact=replace(last.fact, firm=last.fact.firm or said.fact.firm))
        else:
            merged.append(said)
    return merged
