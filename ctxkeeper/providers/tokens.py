"""Counts the tokens of text: exactly for OpenAI's models, and by estimate for all others."""

import logging
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import tiktoken

log = logging.getLogger("ctxkeeper")

Count = Callable[[str], int]

VOCABULARY_WAIT_SECONDS = 4.0
_CHUNK = 8_192  # tiktoken takes quadratic time over a long run with no spaces


@dataclass(frozen=True, slots=True)
class Counter:
    name: str
    count: Count
    margin: float  # the share by which a provider's count may still exceed ours


def _byte_class(byte: int) -> str:
    character = chr(byte)
    if byte < 0x80:
        kinds = {"a": character.islower(), "A": character.isupper(), "0": character.isdigit()}
        kinds |= {"n": character in "\r\n", " ": character in " \t"}
        return next((kind for kind, matches in kinds.items() if matches), ".")
    # UTF-8's first byte tells the script well enough.
    scripts = {0xC0: "-", 0xCC: "L", 0xE0: "G", 0xE1: "I", 0xE3: "S", 0xEE: "C", 0x100: "E"}
    return next(kind for end, kind in scripts.items() if byte < end)


_CLASSES = bytes(ord(_byte_class(byte)) for byte in range(256))
# Tokens of o200k_base for each run of classes, by least squares over chat, code and JSON.
_ASCII_WEIGHTS = (
    *((b"a", 0.04), (b"A", 0.53), (b"n", 0.83), (b" a", 0.82), (b" A", 0.51), (b" 0", 1.48), (b" .", 1.22)),
    *((b"aA", 0.5), (b"0a", 1.64), (b"0A", 3.17), (b".a", 0.48), (b"a.", 0.68), (b"0.", 1.34), (b"..", 0.39)),
    *((b".0", 0.72), (b"a0", 0.29), (b"000", 0.9), (b"a" * 20, 9.0), (b" " * 16, 0.3)),
)
# For each character: accented Latin, Greek to Arabic, Indic and Thai, symbols, CJK, emoji.
_SCRIPT_WEIGHTS = ((b"L", 1.4), (b"G", 0.42), (b"I", 0.45), (b"S", 1.1), (b"C", 0.85), (b"E", 2.2))


def estimate(text: str) -> int:
    """About what o200k_base would count, from the scripts and shapes of the text's words."""
    if not text:
        return 0
    classes = b" " + text.encode(errors="replace").translate(_CLASSES)
    weights = _ASCII_WEIGHTS if text.isascii() else _ASCII_WEIGHTS + _SCRIPT_WEIGHTS
    return max(1, math.ceil(sum([classes.count(run) * weight for run, weight in weights])))


ESTIMATE = Counter("estimate", estimate, margin=0.06)


def counter(encoding: str | None) -> Counter:
    """The counter for a tiktoken encoding; the estimate without one, or while it cannot be had."""
    return _loaded(encoding)[-1] if encoding else ESTIMATE


@cache
def _loaded(name: str) -> list[Counter]:
    counters = [ESTIMATE]

    def load() -> None:
        try:
            encode = tiktoken.get_encoding(name).encode_ordinary
        except Exception as error:
            log.debug("Loading the %s vocabulary failed: %s", name, type(error).__name__)
            return

        def count(text: str) -> int:
            return sum([len(encode(text[at : at + _CHUNK])) for at in range(0, len(text), _CHUNK)])

        counters.append(Counter(name, count, margin=0.01))

    # tiktoken downloads with no time limit, so it gets a thread that cannot hold up a request or the exit.
    loader = threading.Thread(target=load, name="ctxkeeper-vocabulary", daemon=True)
    loader.start()
    loader.join(VOCABULARY_WAIT_SECONDS)
    if counters[-1] is ESTIMATE:
        log.info("Estimating token counts: the %s vocabulary is not at hand. See TIKTOKEN_CACHE_DIR.", name)
    return counters


def fitting_length(text: str, tokens: int, count: Count, *, from_end: bool = False) -> int:
    """How many characters from one end of the text fit in that many tokens."""
    length = min(len(text), max(0, tokens) * 8)
    while length and (size := count(text[-length:] if from_end else text[:length])) > tokens:
        length = min(length - 1, length * tokens // size)
    return length
