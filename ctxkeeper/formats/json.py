"""Wire items as plain JSON, and the digest by which a resent one is recognised."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from ctxkeeper.errors import RequestError
from ctxkeeper.text import digest

Json = dict[str, Any]

MAX_DEPTH = 100
CACHE_MARKERS = ("cache_control", "prompt_cache_breakpoint")
TEXT_TYPES = ("text", "input_text", "output_text")

_SCALARS = (str, int, float, bool, type(None))
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def plain(value: object, depth: int = 0) -> Any:
    """A copy made of dicts and lists alone, so that a later change to the original shows."""
    if isinstance(value, _SCALARS):
        return value
    if depth > MAX_DEPTH:
        raise RequestError(
            f"is nested more than {MAX_DEPTH} levels deep; flatten it, or send it as JSON text"
        )
    if isinstance(value, dict | Mapping):
        return {
            str(key): item if type(item) is str else plain(item, depth + 1) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, BaseModel):
        hidden = getattr(value, "__api_exclude__", None)  # what the SDKs leave out when they send it
        return value.model_dump(
            mode="json", by_alias=True, exclude_unset=True, exclude=hidden, warnings=False
        )
    if hasattr(value, "__next__"):
        raise RequestError("holds an iterator, which can be read only once; pass a list")
    return str(value)  # a date, a path or the like, which the SDK encodes itself


def item_digest(item: Json) -> bytes:
    """Equal for items that differ only in cache markers, nulls, key order, or string against block."""
    if len(item) == 2 and type(item.get("content")) is str and type(item.get("role")) is str:
        return digest(item["role"], item["content"])
    form = _canonical(item)
    if form.get("type") == "message":
        del form["type"]
    if len(form) == 2 and type(form.get("content")) is str and type(form.get("role")) is str:
        return digest(form["role"], form["content"])
    return digest(_encode(form))


def _canonical(value: Any) -> Any:
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    if not isinstance(value, dict):
        return value
    form = {
        key: _canonical(item) for key, item in value.items() if item is not None and key not in CACHE_MARKERS
    }
    match form.get("content"):
        case [{"type": "text" | "input_text" | "output_text", "text": str(text), **rest}] if not any(
            rest.values()
        ):
            form["content"] = text
    return form


def field(source: object, *path: str) -> Any:
    """A value from nested dicts or SDK objects, or None."""
    for name in path:
        source = source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
    return source


def markers(value: object) -> Json:
    """The first cache marker on an item or in its content."""
    if isinstance(value, list):
        return next(filter(None, map(markers, value)), {})
    if not isinstance(value, dict):
        return {}
    if len(value) == 2 and type(value.get("content")) is str:
        return {}
    inner = markers(value.get("content")) or markers(value.get("output"))
    return inner or {key: value[key] for key in CACHE_MARKERS if value.get(key)}
