"""The two faces of a session. The logic is in `base`."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Sequence
from functools import partial
from typing import Any

from ctxkeeper.coroutines import finish, finish_each
from ctxkeeper.facts import Fact, GivenFacts, fact_text
from ctxkeeper.formats.json import Json
from ctxkeeper.session.base import Session
from ctxkeeper.session.given import Content, Given, ToolResults
from ctxkeeper.session.images import Image
from ctxkeeper.session.reply import Reply


class ChatSession(Session):
    """A chat that holds its own history, and keeps its facts within Δ*."""

    _asynchronous = False

    def send(
        self,
        content: Content = None,
        *,
        images: Image | Sequence[Image] = (),
        tool_results: ToolResults = None,
        facts: GivenFacts | None = None,
        **options: Any,
    ) -> Reply:
        """Takes one turn. If it raises, the history is as it was.

        `tool_results` maps each pending call's id to its result, or to the exception that it raised.
        `facts` replaces the app's current facts. `options` go to the SDK, for this turn only.
        """
        return finish(self._send(Given(content, images, tool_results, facts, options)))

    def stream(
        self,
        content: Content = None,
        *,
        images: Image | Sequence[Image] = (),
        tool_results: ToolResults = None,
        facts: GivenFacts | None = None,
        **options: Any,
    ) -> Generator[str]:
        """Like `send`, but yields the text as it comes. Read to its end, it sets `last_reply`."""
        return finish_each(self._turn(Given(content, images, tool_results, facts, options), stream=True))

    def pin(self, key: str, value: object) -> None:
        """Keeps a fact within Δ* from now on. The same key again replaces the value."""
        self.keeper.pin(self._name, key, value)

    def forget(self, key: str) -> None:
        """Drops a fact, and all that was inserted for it."""
        self.keeper.forget(self._name, key)

    def facts(self) -> list[Fact]:
        """The pinned and the captured facts."""
        return self.keeper.facts(self._name)

    def sync(self) -> None:
        """Reads other workers' turns and saves unsaved ones, as every turn does. Raises `StoreError`."""
        self._history.sync()

    def export(self) -> Json:
        """The session as JSON values, from which `ChatSession(client, **exported)` starts a copy."""
        return finish(self._export())

    def delete(self) -> None:
        """Removes the history, the pins and all that was derived from them. The session starts afresh."""
        self._delete()


class AsyncChatSession(Session):
    """`ChatSession` for an async client. The store and the Keeper work in threads, off the event loop."""

    _asynchronous = True

    async def send(
        self,
        content: Content = None,
        *,
        images: Image | Sequence[Image] = (),
        tool_results: ToolResults = None,
        facts: GivenFacts | None = None,
        **options: Any,
    ) -> Reply:
        return await self._send(Given(content, images, tool_results, facts, options))

    def stream(
        self,
        content: Content = None,
        *,
        images: Image | Sequence[Image] = (),
        tool_results: ToolResults = None,
        facts: GivenFacts | None = None,
        **options: Any,
    ) -> AsyncGenerator[str]:
        return self._turn(Given(content, images, tool_results, facts, options), stream=True)

    def pin(self, key: str, value: object) -> Awaitable[None]:
        """Await it to save the pin at once; otherwise it is saved before the next turn."""
        self._changes.append(partial(self.keeper.pin, self._name, key, fact_text(key, value)))
        return _OnAwait(self._apply_changes)

    def forget(self, key: str) -> Awaitable[None]:
        """Await it to forget at once; otherwise that happens before the next turn."""
        self._changes.append(partial(self.keeper.forget, self._name, key))
        return _OnAwait(self._apply_changes)

    async def facts(self) -> list[Fact]:
        await self._apply_changes()
        return await self._blocking(self.keeper.facts, self._name)

    async def sync(self) -> None:
        await self._apply_changes()
        await self._blocking(self._history.sync)

    async def export(self) -> Json:
        return await self._export()

    async def delete(self) -> None:
        await self._blocking(self._delete)


class _OnAwait:
    """Unlike a coroutine, it may be left unawaited."""

    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self._work = work

    def __await__(self) -> Generator[Any, None, None]:
        return self._work().__await__()
