"""OpenAI's SDK has no middleware, so a copy of the client gets a subclass that overrides `request`.

`with_options` rebuilds a client from its class, so the hook survives it. The hook runs once for each call,
outside the SDK's retries, and before Azure's routing and Bedrock's signing.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import openai
from openai._models import FinalRequestOptions

from ctxkeeper.clients import headers
from ctxkeeper.clients.listening import run_and_listen
from ctxkeeper.context import is_bypassed
from ctxkeeper.coroutines import finish, settled
from ctxkeeper.driver import Answer, Exchange
from ctxkeeper.formats import Api
from ctxkeeper.formats.json import Json
from ctxkeeper.keeper import Keeper

_CHAT_PATHS: dict[str, Api] = {"/chat/completions": "chat", "/responses": "responses"}
_PREVIEW_PATHS: dict[str, Api] = {"/responses/input_tokens": "responses", "/responses/compact": "responses"}


def wrap(client: Any, keeper: Keeper) -> Any:
    sdk_class = getattr(client, "_sdk_class", type(client))
    fields = {"_keeper": keeper, "_sdk_class": sdk_class, "__module__": sdk_class.__module__}
    wrapped = client.copy()
    wrapped.__class__ = type(sdk_class.__name__, (sdk_class,), {**fields, "request": _hook_for(client)})
    return wrapped


def keeper_in(client: Any) -> Keeper | None:
    return getattr(client, "_keeper", None)


def _hook_for(client: Any) -> Callable[..., Any]:
    return _request if isinstance(client, openai.AsyncOpenAI) else _request_sync


def _request_sync(client: Any, cast_to: Any, options: FinalRequestOptions, **streaming: Any) -> Any:
    return finish(_request(client, cast_to, options, **streaming))


async def _request(client: Any, cast_to: Any, options: FinalRequestOptions, **streaming: Any) -> Any:
    path = options.url.partition("?")[0]
    api = _CHAT_PATHS.get(path) or _PREVIEW_PATHS.get(path)
    if api is None or not isinstance(options.json_data, Mapping) or is_bypassed():
        return await settled(client._sdk_class.request(client, cast_to, options, **streaming))
    exchange = Exchange(
        client._keeper,
        api,
        _whole_body(options.json_data, options.extra_json),
        base_url=client.base_url,
        preview=path in _PREVIEW_PATHS,
        asynchronous=isinstance(client, openai.AsyncOpenAI),
    )
    answer = await run_and_listen(exchange, _Transport(client, cast_to, options, streaming))
    if answer.refused and isinstance(answer.result, Exception):
        raise answer.result
    return answer.result


def _whole_body(fields: Mapping[str, Any], extra_body: Mapping[str, Any] | None) -> Json:
    """The SDK merges `extra_body` after our hook, where it would overwrite the rewrite."""
    return {
        key: list(value) if isinstance(value, Iterator | tuple) else value
        for key, value in {**fields, **(extra_body or {})}.items()
        if not isinstance(value, openai.Omit | openai.NotGiven)
    }


@dataclass(frozen=True, slots=True)
class _Transport:
    client: Any
    cast_to: Any
    options: FinalRequestOptions
    streaming: dict[str, Any]

    async def send(self, body: Json, added: Mapping[str, str]) -> Answer:
        changes = {"json_data": body, "headers": headers.with_added(self.options.headers or {}, added)}
        return await self._request(self.cast_to, changes, self.streaming)

    async def send_own(self, body: Json) -> Answer:
        changes = {
            "json_data": body,
            "headers": headers.for_own_call(self.options.headers or {}),
            "post_parser": openai.not_given,
            "idempotency_key": None,
            "max_retries": 0,
        }
        return await self._request(object, changes, {})

    async def _request(self, cast_to: Any, changes: dict[str, Any], streaming: dict[str, Any]) -> Answer:
        options = self.options.model_copy(update={**changes, "extra_json": None})
        try:
            result = await settled(self.client._sdk_class.request(self.client, cast_to, options, **streaming))
        except openai.APIStatusError as error:
            return Answer(error, error.response)
        if isinstance(result, openai.Stream | openai.AsyncStream):
            return Answer(result, result.response)
        return Answer(result, getattr(result, "http_response", None))
