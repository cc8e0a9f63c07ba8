"""Writes one branch's words as labelled, counted lines."""

from functools import lru_cache

from ctxkeeper.prompt import blocks
from ctxkeeper.prompt.blocks import Line
from ctxkeeper.providers.tokens import Count, fitting_length
from ctxkeeper.transcript import Span, Transcript

_REMEMBERED_LINES = 1_024
_REMEMBERED_COUNTS = 2_048
_SHORT_TEXT = 4_096  # characters


class Quoter:
    """The same facts and passages are priced turn after turn, so it remembers the latest."""

    def __init__(self, transcript: Transcript, count: Count) -> None:
        self._transcript = transcript
        self._count = count
        self._remembered_count = lru_cache(maxsize=_REMEMBERED_COUNTS)(count)
        self._quotes: dict[tuple[Span, int | None, str | None], Line] = {}

    def count(self, text: str) -> int:
        return self._remembered_count(text) if len(text) <= _SHORT_TEXT else self._count(text)

    def line(self, text: str, source: str, span: Span | None) -> Line:
        entry = blocks.entry(text, source)
        return Line(entry, self.count(entry + "\n"), span)

    def quote(self, span: Span, max_tokens: int | None, source: str | None) -> Line:
        line = self._quotes.get((span, max_tokens, source))
        if line is None:
            if len(self._quotes) >= _REMEMBERED_LINES:
                self.forget_quotes()
            line = self._quotes[span, max_tokens, source] = self._write(
                span, max_tokens, source or self.source(span)
            )
        return line

    def source(self, span: Span) -> str:
        transcript = self._transcript
        part = transcript.part(span)
        call = transcript.call_of(span.message, part) if part.kind == "result" else None
        speaker = f"tool {call.tool[:64]}" if call else transcript.speaker(span)
        return blocks.label(speaker, transcript.turns[span.message])

    def forget_quotes(self) -> None:
        self._quotes.clear()

    def _write(self, span: Span, max_tokens: int | None, source: str) -> Line:
        text = self._transcript.text(span)
        if max_tokens is None or fitting_length(text, max_tokens, self.count) == len(text):
            return self.line(text.strip(), source, span)
        start = fitting_length(text, max_tokens * 2 // 3, self.count)
        end = max(start, len(text) - fitting_length(text, max_tokens // 3 - 3, self.count, from_end=True))
        abridged = f"{text[:start].strip()} […] {text[end:].strip()}"
        return self.line(abridged, source, span._replace(end=span.start + start))
