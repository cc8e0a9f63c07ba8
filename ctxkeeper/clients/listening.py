"""Reads usage and refusals from a response as the app reads it.

Every way to consume a response, in both SDKs, ends in the HTTP response's `iter_bytes` or `aiter_bytes`,
so that is where we listen. The app keeps the SDK's own objects, and gets each event once it is whole.
"""

import json
import re
import weakref
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

import httpx2

from ctxkeeper.coroutines import each, finish_each, settled
from ctxkeeper.driver import Answer, Exchange, Transport
from ctxkeeper.formats.json import field

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_DATA_LINE = re.compile(rb"^data:(.*)", re.MULTILINE)
_USAGE = re.compile(rb'"usage":\s*\{')  # spares parsing nearly every event twice
_BEFORE_OUTPUT = (None, "ping", "keepalive", "response.queued", "response.created", "response.in_progress")


async def run_and_listen(exchange: Exchange, transport: Transport) -> Answer:
    answer = await exchange.run(transport)
    _Listener(exchange, transport).attach(answer)
    return answer


class _Listener:
    def __init__(self, exchange: Exchange, transport: Transport) -> None:
        self._exchange = exchange
        self._transport = transport
        self._reading = "aiter_bytes" if exchange.asynchronous else "iter_bytes"
        self._unfinished = bytearray()
        self._output_began = False

    def attach(self, answer: Answer) -> None:
        if answer.refused or self._exchange.preview:
            return
        if answer.http is None or (answer.http.is_closed and not _is_event_stream(answer.http)):
            self._exchange.observe(answer.body())
            return
        read = getattr(type(answer.http), self._reading)
        response = weakref.ref(answer.http)  # a cycle would keep a dropped stream's connection open

        def chunks(chunk_size: int | None = None) -> Any:
            if chunk_size is not None:
                return read(response(), chunk_size)
            relayed = self._relay(read(response()))
            return relayed if self._exchange.asynchronous else finish_each(relayed)

        setattr(answer.http, self._reading, chunks)

    async def _relay(self, chunks: Any) -> AsyncGenerator[bytes]:
        async for chunk in each(chunks):
            for event in self._whole_events(chunk):
                if retry := await self._hear(event):
                    try:
                        async for piece in each(getattr(retry, self._reading)()):
                            yield piece
                    finally:
                        await settled((retry.aclose if self._exchange.asynchronous else retry.close)())
                    return
                yield event
        if self._unfinished:
            yield self._last_piece()

    def _whole_events(self, chunk: bytes) -> list[bytes]:
        searched = max(0, len(self._unfinished) - 3)
        self._unfinished += chunk
        ends = [match.end() for match in _EVENT_END.finditer(self._unfinished, searched)]
        events = [bytes(self._unfinished[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
        del self._unfinished[: max(ends, default=0)]
        return events

    def _last_piece(self) -> bytes:
        """All of a body that is not a stream, or a final event with no blank line after it."""
        piece = bytes(self._unfinished)
        self._unfinished.clear()
        self._note_usage(piece)
        return piece

    async def _hear(self, event: bytes) -> httpx2.Response | None:
        """The response that takes this one's place, if the event is a refusal that a retry corrected."""
        self._note_usage(event)
        if self._output_began:
            return None
        payload = _payload(event)
        error = field(payload, "error") or field(payload, "response", "error")
        if not error and payload.get("type") != "error":
            self._output_began = bool(payload.get("choices")) or payload.get("type") not in _BEFORE_OUTPUT
            return None
        retry = await self._exchange.correct(self._transport, {"error": error or payload})
        if retry is None or retry.refused:
            return None
        _Listener(self._exchange, self._transport).attach(retry)
        return retry.http

    def _note_usage(self, event: bytes) -> None:
        if _USAGE.search(event):
            self._exchange.observe(_payload(event))


def _is_event_stream(response: httpx2.Response) -> bool:
    return "event-stream" in response.headers.get("content-type", "")


def _payload(event: bytes) -> dict[str, Any]:
    with suppress(ValueError):  # a broken event is for the SDK to report
        if isinstance(payload := json.loads(b"\n".join(_DATA_LINE.findall(event)) or event), dict):
            return payload
    return {}
