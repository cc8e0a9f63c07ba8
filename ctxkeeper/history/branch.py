"""One line of a conversation's history, with all that has been worked out about it."""

import threading
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from ctxkeeper.capture import Captured
from ctxkeeper.formats.json import Json, markers
from ctxkeeper.history.reader import Items, Reader
from ctxkeeper.prompt.layout import Layout
from ctxkeeper.prompt.quoter import Quoter
from ctxkeeper.providers.correction import Sent
from ctxkeeper.store.base import Opened
from ctxkeeper.text import as_text, digest
from ctxkeeper.transcript import Message, Transcript

if TYPE_CHECKING:
    from ctxkeeper.retrieval.index import Index

_COMPARED_AT_ONCE = 256
_BYTES_PER_MESSAGE, _BYTES_PER_TOKEN = 1_500, 8
_FRAME_TOKENS = 64  # a message with no more guessed than this holds no media


class Scope(NamedTuple):
    """Branches are found only within their scope."""

    name: str | None
    reader: Reader


class Branch:
    """Use one only while holding its lock."""

    def __init__(self, scope: Scope, opened: Opened) -> None:
        self.scope = scope
        self.opened = opened  # as last read from the store
        self.lock = threading.Lock()
        self.transcript = Transcript()
        self.items: list[Json] = []  # private copies, to notice a message that was edited in place
        self.nodes: list[str] = []  # the chain hash up to each message
        self.marked: set[int] = set()  # positions with a cache marker of the app's
        self.offset = 0  # how many early messages the app has stopped sending
        self.saved = 0  # how many messages the store has
        self.used = 0.0  # by the monotonic clock
        self.model = ""  # of the last request
        self.held: list[Message] = []  # the system prompt and tools
        self.layouts: deque[Layout] = deque(maxlen=4)
        self.sent: Sent | None = None  # the size of the last request
        self.captured = Captured(self.transcript)
        self.index: Index | None = None
        self.quoter = Quoter(self.transcript, scope.reader.meter.count)
        self.guessed = [0]  # like `Transcript.starts`, for the tokens that are not plain text
        self._media_bytes = [0]

    @property
    def size(self) -> int:
        """Roughly the bytes that it holds."""
        tokens = self.transcript.tokens - self.guessed[-1] + sum(message.tokens for message in self.held)
        text = len(self.items) * _BYTES_PER_MESSAGE + tokens * _BYTES_PER_TOKEN
        return text + self._media_bytes[-1] + (self.index.size if self.index else 0)

    def shared_length(self, items: Items, offset: int) -> int:
        """How many of a request's messages are ours from `offset` on."""
        length = min(len(self.items) - offset, len(items) - items.opening)
        for start in range(0, length, _COMPARED_AT_ONCE):
            end = min(start + _COMPARED_AT_ONCE, length)
            if (
                self.items[offset + start : offset + end]
                == items.raw[items.opening + start : items.opening + end]
            ):
                continue
            for at in range(start, end):
                if self.items[offset + at] != items.raw[items.opening + at]:
                    item, key = items.copy(items.opening + at)
                    if key != self.transcript.messages[offset + at].digest:
                        return at
                    self.items[offset + at] = item  # only a cache marker or the like has moved
                    self.marked = (
                        self.marked | {offset + at} if markers(item) else self.marked - {offset + at}
                    )
        return length

    def follow(self, items: Items, offset: int, shared: int) -> None:
        """Become the request's history, whose first `shared` messages are ours from `offset` on."""
        fresh = [
            (items.copy(index)[0], items.message(index))
            for index in range(items.opening + shared, len(items))
        ]
        self._truncate(offset + shared)
        self.offset = offset
        for item, message in fresh:
            self.append(item, message)

    def append(self, item: Json, message: Message) -> None:
        self.nodes.append(
            chained(self.nodes[-1] if self.nodes else self.scope.reader.format.api, message.digest)
        )
        if markers(item):
            self.marked.add(len(self.items))
        self.items.append(item)
        self.transcript.append(message)
        guessed = sum([part.guessed for part in message.parts])
        self.guessed.append(self.guessed[-1] + guessed)
        self._media_bytes.append(
            self._media_bytes[-1] + (len(as_text(item)) if guessed > _FRAME_TOKENS else 0)
        )

    def close(self) -> None:
        if self.index:
            self.index.close()

    def _truncate(self, length: int) -> None:
        if length >= len(self.items):
            return
        if self.index:
            self.index.truncate(length)
        self.captured.truncate(length)
        self.quoter.forget_quotes()
        self.transcript.truncate(length)
        del (
            self.items[length:],
            self.nodes[length:],
            self.guessed[length + 1 :],
            self._media_bytes[length + 1 :],
        )
        self.marked = {position for position in self.marked if position < length}
        self.saved = min(self.saved, length)


def chained(node: str, message_digest: bytes) -> str:
    return digest(node, message_digest).hex()
