"""A config's settings, and what they come to for each model."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from pydantic import BaseModel
from rich.console import Group, RenderableType

from ctxkeeper.config import Config, limits
from ctxkeeper.config.loading import spelt, without_credentials
from ctxkeeper.display.terminal import literal, plain_table
from ctxkeeper.prompt.budget import PINNED_SHARE
from ctxkeeper.providers.models import Sourced
from ctxkeeper.text import shorten


def settings_view(name: str, config: Config, models: Sequence[str]) -> RenderableType:
    table = plain_table("Setting", "Value", "From")
    table.columns[0].no_wrap = table.columns[2].no_wrap = True
    for key, value, is_set in _settings(config):
        style = "" if is_set else "dim"
        table.add_row(*(literal(cell, style) for cell in (key, value, "the config" if is_set else "default")))
    parts: list[RenderableType] = [literal(f"{name} is valid.", "bold green"), "", table]
    for model in models:
        parts += ["", *_for_model(config, model)]
    if not models:
        parts += ["", literal("Add --model NAME to see the sizes for one model.", "dim")]
    return Group(*parts)


def _settings(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, str, bool]]:
    for name, value in section:
        key = prefix + name
        if isinstance(value, BaseModel):
            yield from _settings(value, f"{key}.")
        elif key == "facts":
            yield from ((f"facts.{fact}", shorten(text, 200), True) for fact, text in value.items())
        elif key == "store":
            yield key, without_credentials(value or "memory"), name in section.model_fields_set
        elif key != "models":
            yield key, spelt(key, value), name in section.model_fields_set


def _for_model(config: Config, model: str) -> Iterator[RenderableType]:
    resolved = limits.resolve(config, model)
    sizes: dict[str, Sourced | None] = {
        "context_window": resolved.profile.window,
        "input limit": resolved.profile.input_limit,
        "effective length": resolved.profile.effective_length,
        "max_prompt_tokens": resolved.max_prompt_tokens,
        "delta_star": resolved.delta_star,
    }
    table = plain_table(f"For {model}", "Tokens", "From", numbers=[1])
    for key, size in sizes.items():
        if size:
            table.add_row(key, f"{size.tokens:,}", literal(size.source))
    yield table
    if near := _near_miss(config, model):
        advice = f"No `models` entry matches {model!r}, but {near!r} is spelt nearly like it."
        yield literal(f"{advice} If they mean the same model, correct one of them.", "yellow")
    if resolved.profile.assumed:
        advice = f"This model's window is unknown. Set it: models: {{{model!r}: {{context_window: 32k}}}}"
        yield literal(advice, "yellow")
    room = int(resolved.delta_star.tokens * PINNED_SHARE)
    if (needed := round(config.fact_tokens * resolved.profile.token_ratio)) > room:
        advice = (
            f"The pinned facts take about {needed:,} tokens, more than the {room:,} that they may fill here."
        )
        yield literal(f"{advice} Shorten them, or raise delta_star.", "yellow")


def _near_miss(config: Config, model: str) -> str | None:
    """The `models` entry that may have been meant, if none matches."""
    chosen = config.for_model(model)
    if any(chosen is entry for entry in config.models.values()):
        return None
    names = {name.lower(): name for name in config.models}
    close = get_close_matches(model.lower(), names, n=1, cutoff=0.8)
    return names[close[0]] if close else None
