"""What lies between the facts: small talk shuffled by a seed, or the user's own transcript."""

import itertools
import random
import re
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path

from ctxkeeper.calibration.tasks import Exchange
from ctxkeeper.errors import ConfigError
from ctxkeeper.formats import format_of
from ctxkeeper.formats.meter import SHAPE_ONLY
from ctxkeeper.inspection.files import read_transcript
from ctxkeeper.text import digest

Filler = Callable[[random.Random], Iterator[Exchange]]  # never runs out

_PIECE = re.compile(r"\S.{0,2000}(?=\s|$)|\S.{0,2000}", re.DOTALL)  # ends between words if it can


def small_talk(rng: random.Random) -> Iterator[Exchange]:
    """Everyday questions and answers, none repeated until all have been used.

    They are written out because a small model copies a template that recurs, instead of answering.
    """
    lines = resources.files(__package__).joinpath("small_talk.txt").read_text(encoding="utf-8").splitlines()
    while True:
        for line in rng.sample(lines, len(lines)):
            question, answer = line.split(" | ")
            sentences = re.split(r"(?<=\.) ", answer)
            yield question, " ".join(sentences[: rng.choice([2, 3, 4, 4])])


def _spoken(path: str | Path) -> Iterator[tuple[str, str]]:
    """The role and text of what was said in a file, without system prompts, reasoning or media."""
    for recording in read_transcript(path):
        for snapshot, _ in recording.ends[-1:]:
            for item in snapshot.items:
                message = format_of(recording.api).read(item, SHAPE_ONLY)
                for part in message.parts:
                    if message.role != "system" and part.kind in ("text", "result") and part.text.strip():
                        yield message.role, part.text


def from_transcript(path: str | Path) -> tuple[Filler, str]:
    """Filler that reads a transcript in order from a random place, and a digest of it.

    Tool output counts as the user's text. A long message is spread over several exchanges.
    """
    exchanges: list[Exchange] = []
    waiting: list[str] = []
    for is_reply, run in itertools.groupby(_spoken(path), key=lambda message: message[0] == "assistant"):
        text = "\n\n".join(text for _, text in run)
        pieces = _PIECE.findall(text)
        if is_reply:
            exchanges += zip(itertools.chain(waiting, itertools.repeat("Go on.")), pieces, strict=False)
            waiting = []
        else:
            exchanges += [(piece, "Go on.") for piece in pieces[:-1]]
            waiting = pieces[-1:]
    exchanges += [(piece, "Go on.") for piece in waiting]
    if not exchanges:
        raise ConfigError(f"{path} holds no conversation to use as filler. Give another, or none.")

    def read(rng: random.Random) -> Iterator[Exchange]:
        return itertools.islice(itertools.cycle(exchanges), rng.randrange(len(exchanges)), None)

    return read, digest(*itertools.chain(*exchanges)).hex()
