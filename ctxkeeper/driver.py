"""Takes one call of the app's through the Keeper and to the provider, whatever the SDK, sync or async."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import anyio.from_thread
import httpx2
import tenacity

from ctxkeeper.calls import ModelCall
from ctxkeeper.context import current_conversation
from ctxkeeper.coroutines import blocking, finish
from ctxkeeper.errors import CtxKeeperError
from ctxkeeper.formats import Api
from ctxkeeper.formats.json import Json
from ctxkeeper.formats.own_calls import own_request, whole_text
from ctxkeeper.keeper import Keeper
from ctxkeeper.prepared import Prepared

T = TypeVar("T")

log = logging.getLogger("ctxkeeper")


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

    async def send(self, body: Json, added: Mapping[str, str]) -> Answer:
        """Sends the app's call with this body, and these headers added."""

    async def send_own(self, body: Json) -> Answer:
        """Makes one attempt at a call of our own, not streamed, to the same endpoint."""


class Exchange:
    """One call of the app's. It holds on to its conversation, as a stream can outlive the `with` block."""

    def __init__(
        self, keeper: Keeper, api: Api, body: Json, *, base_url: httpx2.URL, preview: bool, asynchronous: bool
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
        return await blocking(work, *args, asynchronous=self.asynchronous, abandon_on_cancel=True)

    def _ask(self, transport: Transport, call: ModelCall) -> str:
        answer = self._send_own(transport, own_request(self._api, call, self._body))
        if answer.refused:
            raise CtxKeeperError(f"The provider answered our own call with status {answer.status}.")
        return whole_text(self._api, answer.body())

    @tenacity.retry(
        retry=tenacity.retry_if_result(
            lambda answer: answer.status in (408, 409, 429) or answer.status >= 500
        ),
        stop=tenacity.stop_after_attempt(2),  # the app's user is waiting
        wait=tenacity.wait_random(0.25, 0.75),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
    def _send_own(self, transport: Transport, body: Json) -> Answer:
        if self.asynchronous:
            return anyio.from_thread.run(transport.send_own, body)
        return finish(transport.send_own(body))
