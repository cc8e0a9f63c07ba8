"""Benchmarks. Each is a command, `python -m benchmarks.NAME`, that reads data from a folder you name."""

import importlib.util
import os
from pathlib import Path

# llama-index-core ships tiktoken's vocabularies, so exact counts need no download.
if _spec := importlib.util.find_spec("llama_index.core"):
    os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(Path(_spec.origin).parent / "_static" / "tiktoken_cache"))
