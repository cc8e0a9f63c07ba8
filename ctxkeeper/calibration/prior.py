"""What an open model declares about its reach, before anything is measured."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import httpx2

from ctxkeeper.errors import ConfigError
from ctxkeeper.formats.json import Json

_STRETCHES = {
    "linear": "position interpolation",
    "dynamic": "dynamic NTK scaling",
    "yarn": "YaRN",
    "longrope": "LongRoPE",
    "su": "LongRoPE",
    "llama3": "Llama 3 frequency scaling",
}
_WINDOW_KEYS = ("max_position_embeddings", "max_seq_len", "n_positions", "seq_length", "model_max_length")
_LARGEST_CONFIG = 5_000_000  # bytes


@dataclass(frozen=True)
class Prior:
    window: int | None = None  # what the model, or its server, accepts
    trained: int | None = None  # its length before any stretching
    stretch: str | None = None
    sliding_window: int | None = None
    alibi: bool = False

    @property
    def delta_star(self) -> int | None:
        """A guess: a quarter of the trained length, less if attention is local or fades with distance."""
        length = min(filter(None, [self.trained, self.window]), default=None)
        guesses = [length and length // (8 if self.alibi else 4), self.sliding_window]
        return min(filter(None, guesses), default=None)

    def describe(self) -> str:
        if not self.delta_star:
            return "The model declares nothing about its reach, so there is no prior."
        found = [
            self.window and f"a window of {self.window:,} tokens",
            self.trained and f"a trained length of {self.trained:,}",
            self.stretch and f"stretched by {self.stretch}",
            self.sliding_window and f"sliding-window attention over {self.sliding_window:,} tokens",
            self.alibi and "ALiBi, which weakens attention with distance",
        ]
        declared = ", ".join(part for part in found if isinstance(part, str))
        return f"The model declares {declared}. That suggests a Δ* of about {self.delta_star:,}."


def _size(settings: Mapping[str, Any], *keys: str) -> int | None:
    values = (settings.get(key) for key in keys)
    return next((value for value in values if type(value) is int and value > 0), None)


def _section(settings: Mapping[str, Any], *keys: str) -> Mapping[str, Any]:
    return next((settings[key] for key in keys if isinstance(settings.get(key), dict)), {})


def from_config(config: Mapping[str, Any]) -> Prior:
    """Reads a Hugging Face `config.json`."""
    config = {**config, **_section(config, "text_config", "llm_config")}
    rope = _section(config, "rope_scaling", "rope_parameters")
    rope = _section(rope, "full_attention") or rope
    stretch = _STRETCHES.get(str(rope.get("rope_type") or rope.get("type")).lower())
    window = trained = _size(config, *_WINDOW_KEYS)
    if stretch and window:
        factor = rope["factor"] if isinstance(rope.get("factor"), int | float) and rope["factor"] > 1 else 1
        original = _size({**config, **rope}, "original_max_position_embeddings")
        # With no original length, linear scaling is in practice published with the stretched one.
        trained = original or (int(window / factor) if stretch == _STRETCHES["linear"] else window)
        window = max(window, int(trained * factor)) if stretch != _STRETCHES["llama3"] else window
    sliding = _size(config, "sliding_window", "sliding_window_size")
    layers = config.get("layer_types")
    unused = config.get("use_sliding_window") is False or (
        isinstance(layers, list) and "sliding_attention" not in layers
    )
    return Prior(
        window=window,
        trained=trained,
        stretch=stretch,
        sliding_window=None if unused or (sliding and window and sliding >= window) else sliding,
        alibi=bool(config.get("alibi") or _section(config, "attn_config").get("alibi"))
        or config.get("position_embedding_type") == "alibi"
        or config.get("model_type") == "bloom",
    )


def read_config(source: str | Path) -> Prior:
    """Reads a `config.json`, given as a file, its folder, or a Hugging Face repository such as `org/name`."""
    path = Path(source).expanduser()
    try:
        if not path.exists() and path.suffix.lower() != ".json":
            from huggingface_hub import hf_hub_download

            path = Path(hf_hub_download(str(source), "config.json"))
        path = path / "config.json" if path.is_dir() else path
        if path.stat().st_size > _LARGEST_CONFIG:
            raise ValueError("it is too large to be one")
        config = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError, httpx2.HTTPError) as error:
        raise ConfigError(
            f"Cannot read a model's config.json from {source}: {str(error).partition(chr(10))[0].rstrip('.')}. "
            "Give the file, its folder or a Hugging Face repository."
        ) from error
    prior = from_config(config) if isinstance(config, dict) else Prior()
    if prior == Prior():
        raise ConfigError(
            f"{source} declares no context length as a whole number. Give the model's own config.json."
        )
    return prior


def from_server(get: Callable[[str, Json | None], Mapping[str, Any]], model: str) -> Prior:
    """Asks llama.cpp, vLLM, Ollama or the like. `get` takes a path and a body, and is empty on a refusal."""

    def entry(listing: object, key: str) -> Mapping[str, Any]:
        entries = [one for one in listing if isinstance(one, dict)] if isinstance(listing, list) else []
        named = [one for one in entries if one.get(key) in (model, f"{model}:latest")]
        only = [one for one in entries if len(entries) == 1 and "meta" in one]  # llama.cpp takes any name
        return next(iter(named + only), {})

    listed = entry(get("/v1/models", None).get("data"), "id")
    meta = {**listed, **_section(listed, "meta")}
    served = _size(meta, "n_ctx", "max_model_len", "context_length", "max_input_tokens")
    if served or "n_ctx_train" in meta:
        return Prior(window=served or _size(meta, "n_ctx_train"), trained=_size(meta, "n_ctx_train"))

    running = get("/api/ps", None)
    if "models" not in running:  # not Ollama
        return Prior()
    info = _section(get("/api/show", {"model": model}), "model_info")
    gguf = {key.partition(".")[2]: value for key, value in info.items()}
    declared = from_config(
        {
            "max_position_embeddings": gguf.get("context_length"),
            "original_max_position_embeddings": gguf.get("rope.scaling.original_context_length"),
            "rope_scaling": {
                "type": gguf.get("rope.scaling.type"),
                "factor": gguf.get("rope.scaling.factor"),
            },
            "sliding_window": gguf.get("attention.sliding_window"),
            "alibi": gguf.get("attention.max_alibi_bias"),
        }
    )
    loaded = _size(entry(running["models"], "name"), "context_length")
    return replace(declared, window=loaded or declared.window)
