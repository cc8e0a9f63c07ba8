"""A session's history: a copy of what the store holds, and the turns that it has yet to take.

No lock is held while a model answers. A turn notes where the history stood, and joins it only if it still
stands there, so turns are never interleaved and an abandoned stream blocks nobody.
"""

import json
import logging
import threading
from collections.abc import Sequence
from typing import NamedTuple

from ctxkeeper.errors import ConfigError, ConflictError, StoreError
from ctxkeeper.formats.json import Json
from ctxkeeper.session.reply import TurnConflictError
from ctxkeeper.store.base import Record, Store

log = logging.getLogger("ctxkeeper")

_KIND = "session"
_DELETED = "The session was deleted during this turn, so the turn was not kept."
_OVERTAKEN = (
    "Another writer added to this session first, so this turn was not kept. It is in this error's `items` "
    "and `reply`. Send it again to continue after the other turn."
)
_DIVERGED = (
    "The store holds other messages for this session than those given as `history=`, or taken while the "
    "store was down. Those are in this error's `items`; the session continues from the store's."
)


class Start(NamedTuple):
    """Where the history stood when a turn began."""

    token: str
    items: list[Json]


class History:
    def __init__(self, store: Store, name: str, api: str, opening: Sequence[Json]) -> None:
        self._store = store
        self._name = name
        self._api = api
        self._lock = threading.Lock()
        self._token = ""  # of the conversation's life that `items` belongs to; empty until the first read
        self._saved = 0
        self.items = list(opening)  # replaced and never changed, so that it can be read without the lock

    @property
    def is_loaded(self) -> bool:
        return bool(self._token)

    @property
    def is_saved(self) -> bool:
        return self._saved >= len(self.items)

    def sync(self) -> None:
        """Takes up what other writers have added, and saves what is not yet saved."""
        with self._lock:
            self._sync()

    def begin(self) -> Start:
        with self._lock:
            try:
                self._sync()
            except StoreError as error:
                if isinstance(error, ConflictError) or not self.is_loaded:
                    raise
                log.warning("A session goes on from its own copy of the history. %s", error)
            return Start(self._token, self.items)

    def check_alive(self, begun: Start, turn: list[Json]) -> None:
        """A further request would bring a deleted conversation back."""
        try:
            found = self._store.find(self._name)
        except StoreError:
            return
        if found is None or found.token != begun.token:
            raise TurnConflictError(_DELETED, turn)

    def commit(self, begun: Start, turn: list[Json]) -> StoreError | None:
        """Adds a whole turn. Returns the store's failure, if the turn is only kept here for now."""
        with self._lock:
            if (self._token, len(self.items)) != (begun.token, len(begun.items)):
                raise TurnConflictError(_OVERTAKEN if self._token == begun.token else _DELETED, turn)
            was_saved, self.items = self.is_saved, [*self.items, *turn]
            try:
                if was_saved:
                    self._save()
                else:
                    self._sync()
            except TurnConflictError:
                raise
            except ConflictError:
                lost, self.items = self.items[self._saved :], self.items[: self._saved]
                self.check_alive(begun, lost)
                raise TurnConflictError(_OVERTAKEN, lost) from None
            except StoreError as error:
                log.warning("A session's turn is not saved yet; it will be when the store is back. %s", error)
                return error
            if self._token != begun.token:
                raise TurnConflictError(_DELETED, turn)
            return None

    def delete(self) -> None:
        with self._lock:
            self._store.delete(self._name)
            self._token, self._saved, self.items = "deleted", 0, []

    def _sync(self) -> None:
        token = self._store.open(self._name).token
        if token != self._token:
            self._check_api(token)
            if self.is_loaded:  # it was deleted, and what we hold goes with it
                self._token, self._saved, self.items = token, 0, []
        theirs = [json.loads(text) for text in self._store.history(self._name, self._saved)]
        self._token = token
        # A save that seemed to fail may have landed, so some of ours can be among theirs.
        saved, ours = self.items[: self._saved], self.items[self._saved :]
        diverged = ours[: len(theirs)] != theirs[: len(ours)]
        self.items = [*saved, *theirs, *(() if diverged else ours[len(theirs) :])]
        self._saved += len(theirs)
        if diverged:
            raise TurnConflictError(_DIVERGED, ours)
        if not self.is_saved:
            try:
                self._save()
            except ConflictError:  # a writer or a delete came between the read and the write
                self._sync()

    def _save(self) -> None:
        if not self._saved:
            self._store.write(self._token, _KIND, [Record("api", self._api.encode())])
        texts = [json.dumps(item, separators=(",", ":")) for item in self.items[self._saved :]]
        self._store.append_history(self._name, self._saved, texts, token=self._token)
        self._saved = len(self.items)

    def _check_api(self, token: str) -> None:
        for record in self._store.read(token, _KIND, ["api"]):
            if (api := record.value.decode()) != self._api:
                raise ConfigError(
                    f"This session's history is in the {api!r} format, not {self._api!r}. "
                    f"Resume it with api={api!r} and a client for that API, or use another id."
                )
