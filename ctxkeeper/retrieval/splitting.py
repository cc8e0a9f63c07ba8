"""Where a text divides into passages, and a passage into sentences."""

import re
from collections.abc import Iterator

# In UTF-8 bytes, which track tokens across scripts far better than characters do.
PASSAGE_BYTES = 480
WHOLE_BYTES = 640  # a text, or the rest of one, this short is not divided further

# A line's end, or a sentence's but not that of "1.", "J." or "Dr.". Opening with one class makes it quick.
_END = r"""[.!?。！？।؟\n](?:(?<![.!?])|(?<!\b[\dA-Z].)(?<!\b\d\d.)(?<!\b[DM][rs].)(?<!\bMrs.)["')\]”’]*\s)"""
_BOUNDARY = re.compile(_END)
# Each matches up to the last boundary of its kind; the best kind comes first.
_UP_TO_LAST = [re.compile(rf".*(?:{end})", re.DOTALL) for end in (r"\n", _END, r"[\s，、]", r"\W")]
_VISIBLE = re.compile(r"\S")


def passages(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each passage: about 100 tokens, ending where a line or a sentence does."""
    bytes_per_char = len(text.encode(errors="replace")) / len(text) if text else 1
    longest, whole = int(PASSAGE_BYTES / bytes_per_char), WHOLE_BYTES / bytes_per_char
    end = 0
    while visible := _VISIBLE.search(text, end):
        start = visible.start()
        end = len(text) if len(text) - start <= whole else _break(text, start + longest // 3, start + longest)
        yield start, start + len(text[start:end].rstrip())


def sentences(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each sentence or line."""
    end = 0
    while visible := _VISIBLE.search(text, end):
        start = visible.start()
        boundary = _BOUNDARY.search(text, start)
        end = boundary.end() if boundary else len(text)
        yield start, start + len(text[start:end].rstrip())


def _break(text: str, earliest: int, latest: int) -> int:
    for pattern in _UP_TO_LAST:
        if match := pattern.match(text, earliest, latest):
            return match.end()
    return latest
