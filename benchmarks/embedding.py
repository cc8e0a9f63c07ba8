"""The default embedder behind a cache on disk, since LongMemEval alone takes ten minutes to embed."""

import hashlib
import sqlite3
import threading

import numpy as np

from ctxkeeper.retrieval import backends, choices


def minilm(path=None):
    """A function from texts to unit vectors. It gives what the default embedder gives."""
    compute = backends.open_onnx(*backends.fetch_onnx(choices.DEFAULT_EMBEDDER))
    cache = sqlite3.connect(path or ":memory:", timeout=60, isolation_level=None, check_same_thread=False)
    cache.executescript(
        "PRAGMA journal_mode = wal; PRAGMA synchronous = off;"
        "CREATE TABLE IF NOT EXISTS v (k BLOB PRIMARY KEY, v BLOB)"
    )
    lock = threading.Lock()

    def vector(text):
        key = hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()
        row = cache.execute("SELECT v FROM v WHERE k = ?", (key,)).fetchone()
        if row is None:
            (computed,) = compute([text])
            row = ((computed / np.linalg.norm(computed)).astype(np.float16).tobytes(),)
            cache.execute("INSERT OR IGNORE INTO v VALUES (?, ?)", (key, *row))
        return np.frombuffer(row[0], np.float16)

    def embed(texts):
        with lock:
            return np.array([vector(text) for text in texts], np.float32)

    return embed
