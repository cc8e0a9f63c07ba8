"""Anthropic's SDK takes middleware. It runs once for each attempt, before any cloud's routing and signing."""

import copy
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import anthropic
import httpx2
from anthropic import APIRequest

from ctxkeeper.clients import headers
from ctxkeeper.clients.listening import run_and_listen
from ctxkeeper.context import is_bypassed
from ctxkeeper.coroutines import finish, settled
from ctxkeeper.driver import Answer, Exchange
from ctxkeeper.formats.json import Json
from ctxkeeper.keeper import Keeper

_COUNT_PATH = "/v1/messages/count_tokens"
_RESENDERS = (anthropic.BetaAutoResumeMiddleware, anthropic.BetaRefusalFallbackMiddleware)

# The SDK's attempts at one call follow each other in one thread or task, and share an idempotency key.
_unanswered: ContextVar[tuple[str | None, Exchange] | None] = ContextVar("ctxkeeper_unanswered", default=None)


def wrap(client: Any, keeper: Keeper) -> Any:
    chain = [entry for entry in client.middleware if not isinstance(entry, _KeeperMiddleware)]
    # Last, to see the request that leaves; but ahead of a resender, whose follow-ups must repeat our rewrite
    # exactly, even from a stream that is read after its conversation's block has ended.
    place = next((index for index, entry in enumerate(chain) if isinstance(entry, _RESENDERS)), len(chain))
    chain.insert(place, _KeeperMiddleware(keeper, client.base_url))
    return client.with_options(middleware=chain)


def keeper_in(client: Any) -> Keeper | None:
    return next((entry.keeper for entry in client.middleware if isinstance(entry, _KeeperMiddleware)), None)


class _KeeperMiddleware(anthropic.Middleware):
    def __init__(self, keeper: Keeper, base_url: httpx2.URL) -> None:
        self.keeper = keeper
        self._base_url = base_url

    def handle(self, request: APIRequest, call_next: Callable[[APIRequest], Any]) -> Any:
        return finish(self._handle(request, call_next, asynchronous=False))

    async def handle_async(self, request: APIRequest, call_next: Callable[[APIRequest], Any]) -> Any:
        return await self._handle(request, call_next, asynchronous=True)

    async def _handle(
        self, request: APIRequest, call_next: Callable[[APIRequest], Any], asynchronous: bool
    ) -> Any:
        body = request.json
        if request.path not in ("/v1/messages", _COUNT_PATH) or not isinstance(body, dict) or is_bypassed():
            return await settled(call_next(request))
        key, earlier = request.options.idempotency_key, _unanswered.get()
        if request.retries_taken and earlier and earlier[0] == key:
            exchange = earlier[1]
        else:
            preview = request.path == _COUNT_PATH or bool(body.get("compaction"))
            exchange = Exchange(
                self.keeper,
                "messages",
                body,
                base_url=self._base_url,
                preview=preview,
                asynchronous=asynchronous,
            )
        _unanswered.set((key, exchange))
        answer = await run_and_listen(exchange, _Transport(request, call_next))
        if not answer.refused:
            _unanswered.set(None)
        return answer.result


@dataclass(frozen=True, slots=True)
class _Transport:
    request: APIRequest
    call_next: Callable[[APIRequest], Any]

    async def send(self, body: Json, added: Mapping[str, str]) -> Answer:
        merged = headers.with_added(self.request.headers, added)
        return await self._forward(self.request.stream, json_data=body, headers=merged)

    async def send_own(self, body: Json) -> Answer:
        kept = headers.for_own_call(self.request.headers)
        return await self._forward(False, json_data=body, headers=kept, idempotency_key=None)

    async def _forward(self, stream: bool, **changes: Any) -> Answer:
        request = copy.copy(self.request)  # APIRequest.copy would deep-copy the whole history
        request.options = request.options.model_copy(update=changes)
        request.stream = stream
        result = await settled(self.call_next(request))
        answer = Answer(result, getattr(result, "http_response", None))
        if answer.refused:
            await settled(result.read())
        return answer
