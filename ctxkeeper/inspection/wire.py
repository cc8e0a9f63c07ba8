"""Measures whole request bodies, ours and the app's alike, without asking the Keeper that made them."""

import re
import unicodedata
from itertools import takewhile

from ctxkeeper.formats import format_of
from ctxkeeper.formats.json import Json, item_digest, plain
from ctxkeeper.formats.meter import Meter
from ctxkeeper.history.reader import MESSAGE_OVERHEAD
from ctxkeeper.providers.models import profile
from ctxkeeper.transcript import Message

_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


class Wire:
    """Sizes are in the model's tokens."""

    def __init__(self, api: str, model: str) -> None:
        self.profile = profile(model)
        self._format = format_of(api)
        self._meter = Meter.of(self.profile)
        self._system_is_last = api == "responses" and self.profile.instructions_last

    def history_size(self, request: Json) -> int:
        return self._scaled(sum(map(self._tokens, self._format.items(request))))

    def shared(self, earlier: Json, earlier_tokens: int, later: Json) -> int:
        """How much of the later request repeats the start of the earlier, in whole messages."""
        if any(earlier.get(key) != later.get(key) for key in self._format.schema_keys):
            return 0
        schemas = ({key: plain(earlier[key])} for key in self._format.schema_keys if earlier.get(key))
        old, new = self._leading(earlier), self._leading(later)
        if old != new[: len(old)]:
            same = [item for item, _ in takewhile(_are_alike, zip(old, new, strict=False))]
            if len(same) < len(old):
                tokens = sum(map(self._tokens, same)) + sum(
                    self._meter.schema(schema).tokens for schema in schemas
                )
                return min(earlier_tokens, self._scaled(tokens))
        return earlier_tokens - self._scaled(sum(map(self._tokens, self._trailing(earlier))))

    def distance(self, request: Json, text: str) -> int | None:
        """The distance of the text's newest copy, in any case, spacing or style of quotes; else None."""
        pattern = re.compile(r"\s+".join(map(re.escape, _as_typed(text).split())), re.IGNORECASE)
        behind = 0
        for item in reversed(self._leading(request) + self._trailing(request)):
            for part in reversed(self._read(item).parts):
                words = _as_typed(part.text)
                if starts := [found.start() for found in pattern.finditer(words)]:
                    return self._scaled(behind + self._meter.count(words[starts[-1] :]))
                behind += part.tokens
            behind += MESSAGE_OVERHEAD
        return None

    def newest_input(self, request: Json) -> tuple[str, str]:
        """Who gave the last input, the user or a tool, and its text."""
        messages = (self._read(item) for item in reversed(self._format.items(request)))
        newest = next(message for message in messages if message.is_input)
        return newest.role, "\n".join(part.text for part in newest.parts)

    def _leading(self, request: Json) -> list[Json]:
        items = self._format.items(request)
        return items if self._system_is_last else self._system(request) + items

    def _trailing(self, request: Json) -> list[Json]:
        return self._system(request) if self._system_is_last else []

    def _system(self, request: Json) -> list[Json]:
        prompt = request.get(self._format.system_key or "")
        return [{"role": "system", "content": prompt}] if prompt else []

    def _read(self, item: Json) -> Message:
        return self._format.read(plain(item), self._meter)

    def _tokens(self, item: Json) -> int:
        return sum(part.tokens for part in self._read(item).parts) + MESSAGE_OVERHEAD

    def _scaled(self, tokens: int) -> int:
        return round(tokens * self.profile.token_ratio)


def is_within(distance: int | None, delta_star: int) -> bool:
    return distance is not None and distance <= delta_star


def _as_typed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_STRAIGHT_QUOTES)


def _are_alike(pair: tuple[Json, Json]) -> bool:
    return pair[0] == pair[1] or item_digest(plain(pair[0])) == item_digest(plain(pair[1]))
