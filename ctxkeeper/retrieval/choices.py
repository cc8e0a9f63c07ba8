"""The settings that choose retrieval's models. Checking them loads nothing."""

import os
import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator, WithJsonSchema, field_validator

from ctxkeeper.settings import Settings

Embed = Callable[[list[str]], Any]
"""Gives one vector for each text."""
Rerank = Callable[[str, list[str]], Any]
"""Gives each text a score for the query; higher is better."""

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
ONNX_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")

_HUB_NAME = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")


def is_onnx(name: str) -> bool:
    """Whether it is the default embedder, or a folder with a copy of it."""
    is_copy = all(Path(name, file).is_file() for file in ONNX_FILES)
    return name == DEFAULT_EMBEDDER or (is_copy and not Path(name, "modules.json").exists())


def name_of(choice: Any) -> Any:
    if not callable(choice):
        return choice
    named = choice if hasattr(choice, "__qualname__") else type(choice)
    return f"{named.__module__}.{named.__qualname__}"


def _parse(value: object) -> object:
    if callable(value):
        return value
    name = os.path.expanduser(str(value).strip())
    if name.lower() in ("none", "false", "off"):
        return None
    if not isinstance(value, str | os.PathLike) or not name:
        raise ValueError("must be a model's name or folder, a function, or false")
    if not (os.path.isdir(name) or _HUB_NAME.fullmatch(name)):
        raise ValueError("is neither an existing folder nor a model's name, such as intfloat/e5-small-v2")
    return name


_MODEL = (
    PlainValidator(_parse),
    PlainSerializer(name_of, when_used="json"),
    WithJsonSchema({"anyOf": [{"type": ["string", "null"]}, {"const": False}]}),
)


class Choices(Settings):
    embedder: Annotated[str | Embed | None, *_MODEL] = DEFAULT_EMBEDDER
    """A sentence-transformers model's name or folder, or a function. `false` searches by words alone."""

    reranker: Annotated[str | Rerank | None, *_MODEL] = None
    """A sentence-transformers cross-encoder's name or folder, or a function."""

    load_timeout: float = Field(default=60, gt=0, le=3_600)
    """Seconds that `warm` waits for a model to download and load. A turn waits at most 5."""

    @field_validator("embedder", "reranker")
    @classmethod
    def _needs_the_extra(cls, choice: Any) -> Any:
        if isinstance(choice, str) and not is_onnx(choice) and not find_spec("sentence_transformers"):
            raise ValueError(
                "names a model that needs sentence-transformers; install ctxkeeper's extra of that name"
            )
        return choice
