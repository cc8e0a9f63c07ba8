"""Chooses the client and the model for `ctxkeeper chat` and `calibrate`."""

import os
from importlib import import_module
from typing import Any

from ctxkeeper.display.terminal import printable
from ctxkeeper.errors import ConfigError

DEFAULT_MODELS = {"openai": "gpt-6-luna", "anthropic": "claude-haiku-5-5"}
_KEYS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
_CLIENTS = {"openai": "OpenAI", "anthropic": "Anthropic"}


def connect(
    provider: str | None, api: str | None, model: str | None, base_url: str | None, key_name: str | None
) -> tuple[Any, str]:
    provider = provider or _likely_provider(api, model, base_url)
    if base_url and not base_url.lower().startswith(("http://", "https://")):
        raise ConfigError("--base-url must start with http:// or https://, as in http://localhost:8080/v1.")
    if base_url and provider == "anthropic":
        base_url = base_url.rstrip("/").removesuffix("/v1")  # this SDK adds it
    # A provider's own key must not reach another's server unasked.
    key_name = key_name or (None if base_url else _KEYS[provider])
    key = os.environ.get(key_name, "").strip() if key_name else "none"
    if not key:
        raise ConfigError(
            f"{key_name} is not set. Set it, or chat with a local server through --base-url. "
            "`ctxkeeper demo` needs neither."
        )
    client = getattr(import_module(provider), _CLIENTS[provider])(api_key=key, base_url=base_url)
    if base_url and provider == "anthropic":
        client.auth_token = None
    return client, model or (_only_model(client) if base_url else DEFAULT_MODELS[provider])


def reply_limit(api: str, base_url: str | None) -> str:
    """The parameter that bounds a reply. Compatible servers know Chat Completions' old name best."""
    if api == "responses":
        return "max_output_tokens"
    return "max_completion_tokens" if api == "chat" and not base_url else "max_tokens"


def _likely_provider(api: str | None, model: str | None, base_url: str | None) -> str:
    if api or base_url:
        is_anthropic = api == "messages"
    elif model:
        is_anthropic = model.lower().startswith("claude")
    else:
        is_anthropic = bool(os.environ.get(_KEYS["anthropic"])) and not os.environ.get(_KEYS["openai"])
    return "anthropic" if is_anthropic else "openai"


def _only_model(client: Any) -> str:
    try:
        names: list[str] = [
            entry.id for entry in client.with_options(max_retries=0, timeout=10).models.list().data
        ]
    except Exception as error:  # a wrong address can answer anything
        raise ConfigError(
            f"The server did not list its models ({type(error).__name__}). Check that it is running and that "
            "--base-url is right (most end in /v1), or give --model."
        ) from None
    if len(names) != 1:
        raise ConfigError(
            printable(f"Choose a model with --model. The server lists: {', '.join(names[:20]) or 'none'}.")
        )
    return names[0]
