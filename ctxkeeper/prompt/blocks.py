"""The text that we insert: its delimiters, headings and labels.

Quoted text is kept verbatim, except where it could pass for one of these.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ctxkeeper.transcript import Span

Place = Literal["front", "before", "after", "system"]
"""The start of the prompt (at a cut only), either side of the newest input, or a system message after it."""

# Under a heading that only says "quoted", a small model often replies that it cannot remember.
HEADINGS = {
    "archive": "Earlier turns were archived to save room. This record of them quotes who said what, oldest first.",
    "recap": "The user's earlier requests, quoted oldest first:",
    "state": "Known from earlier in this conversation, oldest first; later lines win:",
    "task": "The request that you are working on, repeated:",
    "recall": "Known from earlier in this conversation, quoted oldest first for reference:",
    "question": "The user's question, repeated:",
    "system": "Your instructions still apply:",
}
PINNED_HEADING = "Still in effect. [app] facts override anything said in the chat; otherwise later lines win."

# Blocks that share a place appear in this order. A custom policy's come where `None` stands.
ORDER = ("archive", "recap", None, "recall", "state", "task", "question")

_OPENING = re.compile(r"<ctxkeeper-(\w{1,40})>")
_IMITATION = re.compile(r"<(?=\s{0,8}/?\s{0,8}ctxkeeper|\|\w{1,40}\|>)", re.IGNORECASE)
_LABEL = re.compile(
    r"(?<=[\n\r\v\f\x85\u2028\u2029])([^\S\n]{0,8})(?=\[\s?(?:user|assistant|tool|app|system|summary)\b)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Line:
    """One labelled entry of a block. This is a stored format."""

    text: str
    tokens: int
    span: Span | None = None  # the history that it quotes
    fact: tuple[str, str] | None = None  # the key and digest of the pinned value that it states


@dataclass(frozen=True, slots=True)
class Block:
    """Delimited text that a policy adds to a request. This is a stored format."""

    tag: str
    opening: str
    lines: tuple[Line, ...]
    closing: str
    tokens: int
    reason: str
    place: Place | None = None  # None leaves the side to the planner
    policy: str = ""

    @property
    def text(self) -> str:
        return "\n".join([self.opening, *(line.text for line in self.lines), self.closing])


def frame(tag: str, heading: str | None = None) -> tuple[str, str]:
    """A block's opening and closing."""
    if not re.fullmatch(r"\w{1,40}", tag):
        raise ValueError(f"A block's tag must be one word of at most 40 letters, not {tag!r}.")
    heading = HEADINGS.get(tag, "") if heading is None else neutralise(heading)
    return f"<ctxkeeper-{tag}>\n{heading}".rstrip(), f"</ctxkeeper-{tag}>"


def label(speaker: str, turn: int | None = None) -> str:
    return speaker if turn is None else f"{speaker}, turn {turn}"


def entry(text: str, source: str = "") -> str:
    """The text behind its label, unable to close the block or to forge another label."""
    source = re.sub(r"[\s\[\]<>]+", " ", source)
    return f"[{source}] {neutralise(text)}" if source else neutralise("\n" + text)[1:]


def neutralise(text: str) -> str:
    return _LABEL.sub(r"\1\\", _IMITATION.sub("&lt;", text))


def split_echoes(text: str) -> Iterator[tuple[bool, str]]:
    """The pieces of a message's text, each with whether it is one of our blocks sent back."""
    done = 0
    unclosed = 0
    for opening in _OPENING.finditer(text):
        if opening.start() < done:
            continue
        closing = f"</ctxkeeper-{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:
            unclosed += 1
            if unclosed > len(HEADINGS):  # each such search reads to the end of the text
                break
            continue
        yield False, text[done : opening.start()]
        done = end + len(closing)
        yield True, text[opening.start() : done]
    yield False, text[done:]
