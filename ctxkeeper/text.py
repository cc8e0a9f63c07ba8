"""Small operations on text that several layers share."""

import hashlib
import json
import re

_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """The text with each lone surrogate replaced, so that whatever we derive from it can be encoded."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def digest(*pieces: str | bytes) -> bytes:
    """A collision-resistant name for a sequence of values."""
    hashed = hashlib.blake2b(digest_size=16)
    for piece in pieces:
        data = piece if isinstance(piece, bytes) else piece.encode(errors="surrogatepass")
        hashed.update(len(data).to_bytes(8) + data)
    return hashed.digest()


def shorten(text: str, characters: int) -> str:
    """The text on one line, cut to that length."""
    line = " ".join(text[: characters * 4].split())
    return line if len(line) <= characters and len(text) <= characters * 4 else line[:characters] + "…"


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
