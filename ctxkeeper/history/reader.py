"""Reads wire items into messages, once each however many requests and conversations hold them."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ctxkeeper.errors import RequestError
from ctxkeeper.formats.base import Format, Request
from ctxkeeper.formats.json import Json, item_digest, plain
from ctxkeeper.formats.meter import Meter
from ctxkeeper.prompt.ruler import Opening
from ctxkeeper.providers.models import Profile
from ctxkeeper.text import digest
from ctxkeeper.transcript import Message

MESSAGE_OVERHEAD = 4  # the role and the marks around a message
REQUEST_OVERHEAD = 3

T = TypeVar("T")


class Reader:
    """For one format and one way of counting. A message lives as long as some branch holds it."""

    def __init__(self, format: Format, meter: Meter) -> None:
        self.format = format
        self.meter = meter
        self._known: WeakValueDictionary[bytes, Message] = WeakValueDictionary()

    def message(
        self, item: Json, key: bytes, read: Callable[[Json, Meter], Message] | None = None
    ) -> Message:
        if (message := self._known.get(key)) is None:
            message = (read or self.format.read)(item, self.meter)
            message.digest = key
            message.tokens = MESSAGE_OVERHEAD + sum([part.tokens for part in message.parts])
            self._known[key] = message
        return message

    def opening(self, request: Request, items: "Items", profile: Profile) -> tuple[Opening, list[Message]]:
        """What precedes the history, and the messages to hold so that it is not counted again."""
        format = self.format
        prompts = [items.message(index) for index in range(items.opening)]
        trailing = 0
        if format.system_key and (system := request.get(format.system_key)):
            prompts.insert(
                0,
                self._parameter(
                    format.system_key, lambda: {"role": "system", "content": plain(system)}, None
                ),
            )
            trailing = prompts[0].tokens if profile.instructions_last and format.api == "responses" else 0
        schemas = [
            self._parameter(key, lambda key=key: {key: plain(request[key])}, _read_schema)  # type: ignore[misc]
            for key in format.schema_keys
            if request.get(key)
        ]
        held = [*prompts, *schemas]
        hidden = format.tools_overhead * bool(request.get("tools"))
        family = f"{profile.later_system_messages} {profile.user_after_tool}"
        texts = [
            "\n\n".join(part.text for part in message.parts if part.kind == "text") for message in prompts
        ]
        opening = Opening(
            text="\n\n".join(texts[bool(trailing) :]),
            trailing_text=texts[0] if trailing else "",
            tokens=REQUEST_OVERHEAD + hidden + sum(message.tokens for message in held),
            guessed=hidden + sum(message.tokens for message in schemas),
            trailing=trailing,
            digest=digest(family, *(message.digest for message in held[bool(trailing) :])).hex(),
        )
        return opening, held

    def _parameter(
        self, key: str, make: Callable[[], Json], read: Callable[[Json, Meter], Message] | None
    ) -> Message:
        def message() -> Message:
            item = make()
            return self.message(item, item_digest(item), read)

        return _located(key, message)


class Items:
    """One request's list of messages, each copied and digested only when that is needed."""

    def __init__(self, reader: Reader, raw: list[Any]) -> None:
        self.raw = raw
        self.opening = reader.format.opening_length(raw)
        self.reader = reader
        self._copies: dict[int, tuple[Json, bytes]] = {}

    def __len__(self) -> int:
        return len(self.raw)

    def copy(self, index: int) -> tuple[Json, bytes]:
        """The item as plain JSON, and its digest."""
        if index not in self._copies:
            self._copies[index] = _located(self._name(index), lambda: _copied(self.raw[index]))
        return self._copies[index]

    def message(self, index: int) -> Message:
        item, key = self.copy(index)
        return _located(self._name(index), lambda: self.reader.message(item, key))

    def _name(self, index: int) -> str:
        return f"{self.reader.format.history_key}[{index}]"


def _copied(raw: object) -> tuple[Json, bytes]:
    item = plain(raw)
    if not isinstance(item, dict):
        raise RequestError(
            f"is a {type(raw).__name__}; give a dict such as {{'role': 'user', 'content': '…'}}"
        )
    return item, item_digest(item)


def _read_schema(item: Json, meter: Meter) -> Message:
    return Message("system", tuple(map(meter.schema, item.values())))


def _located(name: str, work: Callable[[], T]) -> T:
    try:
        return work()
    except RequestError as error:
        raise RequestError(f"The request's {name} {error}.") from None
