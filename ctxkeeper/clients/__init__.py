"""Puts a Keeper inside an OpenAI or Anthropic client, through one hook for each SDK."""

import importlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TypeVar, cast

from ctxkeeper.config.loading import ConfigLike
from ctxkeeper.errors import ConfigError
from ctxkeeper.keeper import Keeper
from ctxkeeper.policies.base import Policy
from ctxkeeper.report import Report

Client = TypeVar("Client")


def wrap(
    client: Client,
    config: ConfigLike = None,
    *,
    keeper: Keeper | None = None,
    policies: Sequence[Policy] = (),
    on_report: Callable[[Report], object] | None = None,
) -> Client:
    """A copy of an OpenAI or Anthropic client whose chat requests keep their facts within Δ*.

    `config` is a YAML path, a dict or a Config. To share one Keeper among clients, pass `keeper` instead.
    A client that is already wrapped keeps its Keeper, unless new settings replace it.
    """
    hook = _hook_for(client)
    has_settings = config is not None or bool(policies) or on_report is not None
    if keeper is not None and has_settings:
        raise ConfigError("wrap() takes a keeper or settings, not both. Give the settings to Keeper().")
    if keeper is None and not has_settings:
        keeper = hook.keeper_in(client)
    return cast(Client, hook.wrap(client, keeper or Keeper(config, policies=policies, on_report=on_report)))


def keeper_of(client: object) -> Keeper:
    """The Keeper inside a wrapped client: to pin, list, forget or delete outside any request."""
    keeper: Keeper | None = _hook_for(client).keeper_in(client)
    if keeper is None:
        raise TypeError("This client is not wrapped. Pass the client that ctxkeeper.wrap() returned.")
    return keeper


def _hook_for(client: object) -> ModuleType:
    """Told from the class's ancestry, so that the other SDK is never imported."""
    for kind in type(client).__mro__:
        sdk, _, module = kind.__module__.partition(".")
        if sdk in ("openai", "anthropic") and module == "_base_client":
            return importlib.import_module(f"{__name__}.{sdk}_hook")
    raise TypeError(
        "Expected an OpenAI or Anthropic client, such as OpenAI() or AsyncAnthropic(), but got "
        f"{type(client).__name__}. With a framework, wrap the SDK client and give that to the framework."
    )
