"""The libraries that run embedders and rerankers. Each is imported only when its model is loaded."""

import json
import logging
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ctxkeeper.retrieval.choices import ONNX_FILES, Embed, Rerank

log = logging.getLogger("ctxkeeper")

_MAX_WORD_PIECES = 256


def fetch_onnx(name: str) -> list[str]:
    """The paths of a model's files, from a folder, the cache or else the hub."""
    if Path(name).is_dir():
        return [str(Path(name, file)) for file in ONNX_FILES]
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = [try_to_load_from_cache(name, file) for file in ONNX_FILES]
    if all(isinstance(path, str) for path in cached):
        return [str(path) for path in cached]
    _announce(name)
    return [hf_hub_download(name, file) for file in ONNX_FILES]


@cache
def _announce(name: str) -> None:
    log.warning("Downloading the embedder %s (23 MB) into the Hugging Face cache.", name)


def open_onnx(tokenizer_path: str, model_path: str) -> Embed:
    # Its telemetry reports to Microsoft, from a thread that a forked child waits for forever at exit.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer

    # transformers holds tokenizers below 1.0, so we keep to what both versions share.
    settings = json.loads(Path(tokenizer_path).read_bytes()) | {"padding": None, "truncation": None}
    tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
    encode = (tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer).encode
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])

    def embed(text: str) -> Any:
        pieces = encode(text).ids
        ids = np.array([pieces[:-1][: _MAX_WORD_PIECES - 1] + pieces[-1:]], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, feed)[0][0].mean(axis=0)

    # One at a time: int8 scales are set for a whole batch, so a vector would depend on its companions.
    return lambda texts: [embed(text) for text in texts]


def open_sentence_transformer(name: str) -> tuple[Embed, Embed]:
    """The functions for queries and for passages, which some models prompt differently."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name)
    lock = threading.Lock()
    return _serial(model.encode_query, lock), _serial(model.encode_document, lock)


def open_cross_encoder(name: str) -> Rerank:
    from sentence_transformers import CrossEncoder

    predict = _serial(CrossEncoder(name).predict, threading.Lock())
    return lambda query, texts: predict([(query, text) for text in texts])


def _serial(method: Callable[..., Any], lock: AbstractContextManager[bool]) -> Callable[[list[Any]], Any]:
    """A transformers tokenizer refuses two threads at once."""

    def call(inputs: list[Any]) -> Any:
        with lock:
            return method(inputs, show_progress_bar=False)

    return call
