"""Takes one call of the app's through the Keeper and to the provider, whatever the SDK.

The flow is written once, as coroutines. For a sync client none of them ever suspends, so `finish` runs
them with no event loop. For an async client, the Keeper's blocking work goes to a worker thread.
"""

import inspect
import logging
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar, cast

import anyio.from_thread
import anyio.to_thread
import httpx2
import tenacity
from anyio.lowlevel import RunVar

from ctxkeeper.calls import ModelCall
from ctxkeeper.context import current_conversation
from ctxkeeper.errors import CtxKeeperError
from ctxkeeper.formats import Api
from ctxkeeper.formats.replies import Ending, ending_of, reply_text
from ctxkeeper.keeper import Keeper
from ctxkeeper.prepared import Prepared

T = TypeVar("T")
Body = dict[str, Any]

log = logging.getLogger("ctxkeeper")

# Our own limiter: the default one is shared with the app, and with the TLS set-up that our workers wait for.
_workers: RunVar[anyio.CapacityLimiter] = RunVar("ctxkeeper_workers")
_MAX_WORKERS = 32
# Our own calls are attributed and routed like the app's.
_INHERITED_FIELDS = ("user", "safety_identifier", "inference_geo", "provider")


@dataclass(frozen=True, slots=True)
class Answer:
    result: Any
    """What the SDK returned, or the status error that it raised."""
    http: httpx2.Response | None
    """None when the SDK has already parsed a successful response."""

    @property
    def status(self) -> int:
        return 200 if self.http is None else self.http.status_code

    @property
    def refused(self) -> bool:
        return self.status >= 400

    def body(self) -> Any:
        """The JSON, or else the text, of a response that has been read."""
        if self.http is None:
            return self.result
        try:
            return self.http.json()
        except ValueError:
            return self.http.text


class Transport(Protocol):
    """One SDK's way to send, with the credentials and options of the app's call."""

    async def send(self, body: Body, added: Mapping[str, str]) -> Answer:
        """Sends the app's call with this body, and these headers added."""

    async def send_own(self, body: Body) -> Answer:
        """Makes one attempt at a call of our own, not streamed, to the same endpoint."""


class Exchange:
    """One call of the app's. It holds on to its conversation, as a stream can outlive the `with` block."""

    def __init__(
        self, keeper: Keeper, api: Api, body: Body, *, base_url: httpx2.URL, preview: bool, asynchronous: bool
    ) -> None:
        self.preview = preview
        self.asynchronous = asynchronous
        self._keeper = keeper
        self._api = api
        self._body = body
        self._endpoint = f"{base_url.netloc.decode()}{base_url.path}"  # without any password
        self._chat = current_conversation()
        self._prepared: Prepared | None = None
        self._may_correct = not preview

    async def run(self, transport: Transport) -> Answer:
        """Sends the rewritten request. Run again, for an SDK's own retry, it sends the same rewrite."""
        if self._prepared is None:
            self._use(await self._blocking(self._prepare, transport))
        answer = await self._send(transport)
        corrected = await self.correct(transport, answer.body()) if answer.refused else None
        return corrected or answer

    async def correct(self, transport: Transport, error_body: Any) -> Answer | None:
        """The answer to the call's one corrected retry, if the Keeper has one for this refusal."""
        if not self._may_correct:
            return None
        prepared = await self._blocking(self._keeper.recover, self._prepared, error_body)
        if prepared is None:
            return None
        self._may_correct = False
        self._use(prepared)
        return await self._send(transport)

    def observe(self, payload: Any) -> None:
        """Only arithmetic, so a stream never waits for a worker thread."""
        assert self._prepared is not None
        try:
            self._keeper.observe(self._prepared, payload)
        except Exception as error:  # the app has paid for this reply, and must get it
            log.warning("The provider's usage could not be recorded (%s).", type(error).__name__)

    def _prepare(self, transport: Transport) -> Prepared:
        self._chat.meet(self._keeper)
        keeper, ask = self._keeper, partial(self._ask, transport)
        rewrite = keeper.preview if self.preview else partial(keeper.prepare, ask=ask)
        return rewrite(
            self._body,
            self._api,
            conversation=self._chat.id,
            facts=self._chat.given_facts(),
            endpoint=self._endpoint,
        )

    def _use(self, prepared: Prepared) -> None:
        self._prepared = prepared
        if not self.preview:
            self._chat.report = prepared.report

    async def _send(self, transport: Transport) -> Answer:
        assert self._prepared is not None
        return await transport.send(self._prepared.request, self._prepared.headers)

    async def _blocking(self, work: Callable[..., T], *args: Any) -> T:
        return await in_worker(work, *args, abandon_on_cancel=True) if self.asynchronous else work(*args)

    def _ask(self, transport: Transport, call: ModelCall) -> str:
        answer = self._send_own(transport, _own_request(self._api, call, self._body))
        if answer.refused:
            raise CtxKeeperError(f"The provider answered our own call with status {answer.status}.")
        return _whole_text(self._api, answer.body())

    @tenacity.retry(
        retry=tenacity.retry_if_result(
            lambda answer: answer.status in (408, 409, 429) or answer.status >= 500
        ),
        stop=tenacity.stop_after_attempt(2),  # the app's user is waiting
        wait=tenacity.wait_random(0.25, 0.75),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
    def _send_own(self, transport: Transport, body: Body) -> Answer:
        if self.asynchronous:
            return anyio.from_thread.run(transport.send_own, body)
        return finish(transport.send_own(body))


async def in_worker(work: Callable[..., T], *args: Any, abandon_on_cancel: bool = False) -> T:
    """Runs blocking work off the event loop. A cancelled caller waits for it, unless it may be abandoned."""
    if _workers.get(None) is None:
        _workers.set(anyio.CapacityLimiter(_MAX_WORKERS))
    return await anyio.to_thread.run_sync(
        work, *args, limiter=_workers.get(), abandon_on_cancel=abandon_on_cancel
    )


def finish(steps: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        steps.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    raise RuntimeError("A sync client's call tried to wait for an event loop.")


async def settled(result: Any) -> Any:
    """The result of an SDK's method, whether that method is sync or async."""
    return await result if inspect.isawaitable(result) else result


def _own_request(api: Api, call: ModelCall, app_body: Body) -> Body:
    body = {"model": call.model, **{key: app_body[key] for key in _INHERITED_FIELDS if key in app_body}}
    question = {"role": "user", "content": call.text}
    if api == "messages":
        return {**body, "system": call.instructions, "messages": [question], "max_tokens": call.max_tokens}
    messages = [{"role": "system", "content": call.instructions}, question]
    if api == "responses":
        return {**body, "input": messages, "max_output_tokens": call.max_tokens, "store": False}
    # OpenAI's newer models refuse the old name, and some compatible servers the new one.
    limit = "max_tokens" if "max_tokens" in app_body else "max_completion_tokens"
    return {**body, "messages": messages, limit: call.max_tokens}


def _whole_text(api: Api, reply: Body) -> str:
    whole, text = ending_of(api, reply) is Ending.FINISHED, reply_text(api, reply).strip()
    if not (whole and text):
        raise CtxKeeperError(f"The reply to our own call was {'empty' if whole else 'cut off'}.")
    return text
