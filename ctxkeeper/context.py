"""Tells a wrapped client which conversation a call belongs to. Local to the thread or task."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Self

from ctxkeeper.errors import FactError
from ctxkeeper.facts import Fact, GivenFacts, fact_text, fact_texts
from ctxkeeper.history.conversations import checked_name
from ctxkeeper.keeper import Keeper
from ctxkeeper.report import Report

log = logging.getLogger("ctxkeeper")

_open: ContextVar[tuple["Conversation", ...]] = ContextVar("ctxkeeper_conversations", default=())
_bypassed: ContextVar[bool] = ContextVar("ctxkeeper_bypassed", default=False)


class Conversation:
    """The handle that `conversation()` returns. It stays usable after its block, and can be entered again."""

    def __init__(self, id: str | None, facts: GivenFacts | None, keeper: Keeper | None) -> None:
        self.id = None if id is None else checked_name(id)
        self.report: Report | None = None
        """The report of the latest request."""
        self._given = facts
        self._keepers = [keeper] if keeper else []
        self._changes: dict[str, str | None] = {}  # None is a forget
        self._lock = threading.Lock()
        self.given_facts()  # refuses bad facts on the line that gave them

    def __enter__(self) -> Self:
        _open.set((*_open.get(), self))
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        # Not ContextVar.reset: a generator's block can end out of order, or in another context.
        blocks = list(reversed(_open.get()))
        with suppress(ValueError):
            blocks.remove(self)
        _open.set(tuple(reversed(blocks)))
        if self._changes and not self._keepers and error_type is None:
            raise FactError(
                "pin() or forget() was not saved, because the block made no call through a wrapped client. "
                "To save without a call, use conversation(id, keeper=ctxkeeper.keeper_of(client))."
            )

    def pin(self, key: str, value: object) -> None:
        """Keeps a fact within Δ* from now on. The same key again replaces the value."""
        self._change(key, fact_text(key, value))

    def forget(self, key: str) -> None:
        """Drops a fact, and all that was inserted for it."""
        self._change(key, None)

    def facts(self) -> list[Fact]:
        """The facts now kept. Until the handle meets a Keeper, only those given or pinned through it."""
        if self._keepers and self.id is not None:
            return self._keepers[0].facts(self.id)
        known = {**(self.given_facts() or {}), **self._changes}
        return [Fact(key, text) for key, text in known.items() if text is not None]

    def given_facts(self) -> dict[str, str] | None:
        """The app's facts as they stand now, less those since pinned or forgotten through this handle."""
        if self._given is None:
            return None
        return {key: text for key, text in fact_texts(self._given).items() if key not in self._changes}

    def meet(self, keeper: Keeper) -> None:
        """Hands a Keeper the changes made before its first call in this conversation."""
        with self._lock:
            if keeper in self._keepers:
                return
            for key, text in self._changes.items():
                try:
                    self._save(keeper, key, text)
                except FactError as error:  # a forget with nothing to forget is no reason to fail the call
                    if key not in fact_texts(self._given or {}):
                        log.warning("%s", error)
            self._keepers.append(keeper)

    def _change(self, key: str, text: str | None) -> None:
        self._name()
        with self._lock:
            for keeper in self._keepers:
                self._save(keeper, key, text)
            self._changes[key] = text

    def _save(self, keeper: Keeper, key: str, text: str | None) -> None:
        if text is None:
            keeper.forget(self._name(), key)
        else:
            keeper.pin(self._name(), key, text)

    def _name(self) -> str:
        if self.id is None:
            raise FactError(
                'Only a named conversation can pin or forget. Name it, as in conversation("acme/42"), '
                "or pass the current facts with facts=."
            )
        return self.id


def conversation(
    id: str | None = None, facts: GivenFacts | None = None, *, keeper: Keeper | None = None
) -> Conversation:
    """Names the conversation of every request sent inside the `with` block, and gives its current facts.

    `facts` is read again at each request. Pins are saved at the block's first call, or at once if
    `keeper` is given.
    """
    return Conversation(id, facts, keeper)


@contextmanager
def bypass() -> Iterator[None]:
    """Requests sent inside the `with` block leave as they came, and are not recorded."""
    before = _bypassed.get()
    _bypassed.set(True)
    try:
        yield
    finally:
        _bypassed.set(before)


def current_conversation() -> Conversation:
    """The innermost open conversation, or an unnamed one."""
    blocks = _open.get()
    return blocks[-1] if blocks else conversation()


def is_bypassed() -> bool:
    return _bypassed.get()
