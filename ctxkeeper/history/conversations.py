"""Each conversation's pins and records, as the store has them or, when it is down, as last seen."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from ctxkeeper.errors import RequestError
from ctxkeeper.facts import GivenFacts, Pins, fact_texts
from ctxkeeper.faults import Faults
from ctxkeeper.history import seen
from ctxkeeper.history.branch import Branch, Scope
from ctxkeeper.history.branches import Branches
from ctxkeeper.history.reader import Items
from ctxkeeper.store.base import UNNAMED, Opened, Shelf, Store

_ABSENT = Opened("<absent>", "")


@dataclass(frozen=True, slots=True)
class OpenConversation:
    name: str | None
    opened: Opened
    pins: Pins
    shelf: Shelf | None  # None if the store does not have it, or has never been reached

    def save_messages(self, branch: Branch, faults: Faults) -> None:
        if self.name and self.shelf:
            faults.attempt("store", partial(seen.save, self.shelf, branch))

    def restore_messages(self, items: Items, faults: Faults, branch: Branch) -> None:
        if self.name and self.shelf:
            faults.attempt("store", partial(seen.restore, self.shelf, items, branch))


@dataclass(frozen=True, slots=True)
class Conversations:
    store: Store
    branches: Branches = field(default_factory=Branches)

    def open(
        self, name: str | None, facts: GivenFacts | None, faults: Faults, *, save: bool, create: bool = False
    ) -> OpenConversation:
        """`save` stores the given facts. Unless that or `create` is set, a deleted conversation stays so."""
        given = None if facts is None else fact_texts(facts)
        if name is None:
            return OpenConversation(
                None, Opened(UNNAMED, ""), Pins(given=given or {}), Shelf(self.store, UNNAMED)
            )
        opened = faults.attempt("store", partial(self._reach, checked_name(name), create=save or create))
        opened = opened or next((branch.opened for branch in reversed(self.branches.of(name))), _ABSENT)
        pins = Pins.load(opened.pins)
        if given is not None and given != pins.given:
            pins = pins.give(given)
            if save:
                saved = faults.attempt("store", partial(self.change, name, lambda stored: stored.give(given)))
                opened = saved or opened._replace(pins=pins.model_dump_json())
        return OpenConversation(
            name, opened, pins, None if opened.token == _ABSENT.token else Shelf(self.store, opened.token)
        )

    def branch(
        self, conversation: OpenConversation, items: Items, faults: Faults
    ) -> AbstractContextManager[Branch]:
        """The locked branch that holds a request's history."""
        scope = Scope(conversation.name, items.reader)
        restore = partial(conversation.restore_messages, items, faults)
        return self.branches.checkout(scope, conversation.opened, items, restore)

    def pins(self, name: str) -> Pins:
        return Pins.load(self._reach(checked_name(name), create=False).pins)

    def change(self, name: str, change: Callable[[Pins], Pins]) -> Opened:
        opened = self.store.change_pins(
            checked_name(name), lambda stored: change(Pins.load(stored)).model_dump_json()
        )
        for branch in self.branches.of(name):
            if branch.opened.token == opened.token:
                branch.opened = opened
        return opened

    def delete(self, name: str) -> bool:
        existed = self.store.delete(checked_name(name))
        self.branches.drop(name)
        return existed

    def prune(self, older_than: timedelta) -> int:
        pruned = self.store.prune(older_than)
        self.branches.drop_idle(older_than.total_seconds())
        return pruned

    def _reach(self, name: str, *, create: bool) -> Opened:
        opened = (self.store.open(name) if create else self.store.find(name)) or _ABSENT
        self.branches.drop(name, unless_token=opened.token)  # another worker may have deleted it
        return opened


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not name:
        given = "empty text" if name == "" else f"{type(name).__name__}; use str()"
        raise RequestError(f"A conversation's id must be text such as 'acme/42', not {given}.")
    return name
