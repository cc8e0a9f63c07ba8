import asyncio
import inspect

import pytest

import ctxkeeper
from tests.support.contract import APIS
from tests.support.provider import MODELS

WORDS_ONLY = {"policies": {"retrieval": {"embedder": False}}}


class Blocking:
    """An AsyncChatSession behind ChatSession's interface, so that one test covers both."""

    def __init__(self, session, runner):
        self._session, self._runner = session, runner

    def __getattr__(self, name):
        found = getattr(self._session, name)
        return (
            (lambda *args, **kwargs: self._wait(found(*args, **kwargs))) if inspect.ismethod(found) else found
        )

    def stream(self, *args, **kwargs):
        pieces = self._session.stream(*args, **kwargs)
        try:
            while (text := self._wait(anext(pieces, None))) is not None:
                yield text
        finally:
            self._wait(pieces.aclose())

    def _wait(self, awaitable):
        async def wait():
            return await awaitable

        return self._runner.run(wait())


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture(params=["sync", "async"])
def open_session(request, provider):
    """Opens sessions of one kind. Afterwards, checks that the provider refused none of their requests."""
    asynchronous = request.param == "async"
    kind = ctxkeeper.AsyncChatSession if asynchronous else ctxkeeper.ChatSession

    def open_session(api="chat", config=None, keeper=None, **options):
        keeper = keeper or ctxkeeper.Keeper({**WORDS_ONLY, **(config or {})})
        client = ctxkeeper.wrap(provider.client(api, asynchronous=asynchronous), keeper=keeper)
        session = kind(client, **{"model": MODELS[api], "api": api, **options})
        return Blocking(session, runner) if asynchronous else session

    with asyncio.Runner() as runner:
        yield open_session
    assert [str(received.refusal) for received in provider.refusals] == []


@pytest.fixture(params=["send", "stream"])
def take_turn(request):
    def streamed(session, *args, **kwargs):
        text = "".join(session.stream(*args, **kwargs))
        assert text == session.last_reply.text
        return session.last_reply

    return (
        streamed
        if request.param == "stream"
        else lambda session, *args, **kwargs: session.send(*args, **kwargs)
    )
