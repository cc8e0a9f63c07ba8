"""Turns the content blocks of any format into counted parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ctxkeeper.errors import RequestError
from ctxkeeper.formats.json import TEXT_TYPES, Json, field
from ctxkeeper.prompt.blocks import split_echoes
from ctxkeeper.providers import media, tokens
from ctxkeeper.providers.models import Profile
from ctxkeeper.text import as_text, well_formed
from ctxkeeper.transcript import Part, PartKind

MAX_TEXT_CHARACTERS = 200_000_000
TOOL_SEARCH_OVERHEAD = 130
CALL_OVERHEAD = 12  # an id, and the frame around a call or a result

_ENCRYPTED = ("signature", "thought_signature", "encrypted_content", "encrypted_index", "fingerprint")
_BINARY = ("data", "result", "image_url", "url", "file_data")
_UNSEEN_MEDIA = ("document_url", "video_url", "input_video_reference")


@dataclass(frozen=True, slots=True)
class Meter:
    counter: tokens.Counter
    images: media.ImagePricing

    @classmethod
    def of(cls, profile: Profile) -> "Meter":
        return cls(tokens.counter(profile.encoding), profile.images)

    def count(self, text: str) -> int:
        if len(text) > MAX_TEXT_CHARACTERS:
            raise RequestError(f"has a text of over {MAX_TEXT_CHARACTERS:,} characters; split it")
        return self.counter.count(text)

    def content(self, content: object) -> list[Part]:
        if isinstance(content, str):
            return list(self.text(content))
        return [part for slot, block in enumerate(blocks_of(content)) for part in self.block(block, slot)]

    def text(self, text: str, slot: int = 0) -> Iterator[Part]:
        text = well_formed(text)
        for is_echo, piece in split_echoes(text) if "<ctxkeeper-" in text else [(False, text)]:
            if piece:
                tokens = self.count(piece)
                # Chat templates drop earlier turns' inline reasoning, so it may cost nothing.
                yield Part(
                    "echo" if is_echo else "text", tokens, piece, slot, guessed=tokens * ("</think>" in piece)
                )

    def block(self, block: Json, slot: int) -> Iterator[Part]:
        kind = block.get("type")
        if kind in TEXT_TYPES:
            if not isinstance(block.get("text"), str):
                raise RequestError(f"has a {kind} block whose text is not a string")
            yield from self.text(block["text"], slot)
        elif (inner := _enclosed(block)) is not None:
            parts = self.content(inner)
            text = "\n".join(
                [*filter(None, [well_formed(str(block.get("title") or ""))]), *(part.text for part in parts)]
            )
            tokens = sum(part.tokens for part in parts) + CALL_OVERHEAD
            yield Part("media", tokens, text, slot, guessed=sum(part.guessed for part in parts))
        elif (guess := self._media_tokens(block)) is not None:
            yield Part("media", guess, slot=slot, guessed=guess)
        else:
            yield self.opaque(block, slot)

    def call(
        self, tool: object, arguments: object, call_id: str, slot: int = 0, *, replaceable: bool
    ) -> Part:
        name, text = well_formed(str(tool or "")), well_formed(as_text(arguments or ""))
        tokens = self.count(name) + self.count(text) + CALL_OVERHEAD
        return Part("call", tokens, text, slot, call_id, name, replaceable=replaceable, guessed=CALL_OVERHEAD)

    def result(self, content: object, call_id: str, slot: int = 0, *, failed: bool = False) -> Part:
        parts = self.content(content if isinstance(content, list) else as_text(content or ""))
        text = "\n".join(part.text for part in parts if part.kind != "echo" and part.text)
        tokens = sum(part.tokens for part in parts) + CALL_OVERHEAD
        guessed = sum(part.guessed for part in parts) + CALL_OVERHEAD
        # A stub in place of a tool reference would unload that tool.
        is_plain = all(part.kind != "other" for part in parts) or "tool_reference" not in as_text(content)
        return Part(
            "result", tokens, text, slot, call_id, failed=failed, replaceable=is_plain, guessed=guessed
        )

    def schema(self, definitions: object) -> Part:
        """Tool definitions or an output format.

        Until it is loaded, a deferred tool costs nothing on Claude. OpenAI lists it, without its parameters.
        """
        if isinstance(definitions, list) and any(field(tool, "defer_loading") for tool in definitions):
            listed = [
                {**tool, "parameters": None} if field(tool, "defer_loading") else tool
                for tool in definitions
                if not (field(tool, "defer_loading") and field(tool, "type") != "function")
            ]
            return Part("other", self.count(as_text(listed)) + TOOL_SEARCH_OVERHEAD)
        return Part("other", self.count(as_text(definitions)))

    def opaque(self, value: object, slot: int = 0, kind: PartKind = "other") -> Part:
        """Content that we pass on without understanding it."""
        hidden: list[int] = []
        tokens = self.count(as_text(self._readable(value, hidden))) + sum(hidden)
        return Part(kind, tokens, slot=slot, guessed=tokens)

    def _readable(self, value: Any, hidden: list[int], key: str = "") -> Any:
        if isinstance(value, dict):
            is_secret = value.get("type") in ("redacted_thinking", "reasoning.encrypted")
            return {
                name: self._readable(item, hidden, "signature" if is_secret else name)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self._readable(item, hidden, key) for item in value]
        if not isinstance(value, str):
            return value
        if key in _ENCRYPTED:
            hidden.append(media.encrypted_tokens(value))
        elif key in _BINARY and len(value) > 1_000 and " " not in value[:1_000]:
            hidden.append(media.image_tokens(value, self.images))
        else:
            return "" if key in ("id", "type", "status") else value
        return ""

    def _media_tokens(self, block: Json) -> int | None:
        kind, source = block.get("type"), block.get("source")
        if kind in ("image", "image_url", "input_image", "computer_screenshot"):
            image = block.get("image_url")
            data = field(source, "data") or field(image, "url") or image
            return media.image_tokens(data, self.images, block.get("detail") or field(image, "detail"))
        if kind in ("document", "file", "input_file"):
            data = field(source, "data") or field(block, "file", "file_data") or block.get("file_data")
            return media.file_tokens(data, self.count)
        if kind == "input_audio":
            return media.audio_tokens(field(block, "input_audio", "data") or block.get("data"))
        return media.UNSEEN_FILE_TOKENS if kind in _UNSEEN_MEDIA else None


SHAPE_ONLY = Meter(tokens.Counter("characters", len, margin=0), media.ImagePricing(32, 2_500))
"""For reading messages whose sizes do not matter."""


def _enclosed(block: Json) -> object:
    """The text, or the blocks, inside a document or a search result."""
    if block.get("type") == "document" and field(block, "source", "type") in ("text", "content"):
        return block["source"].get("data") or block["source"].get("content")
    return block.get("content") if block.get("type") == "search_result" else None


def blocks_of(content: object, name: str = "content") -> list[Json]:
    if content is None:
        return []
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        wanted = "a string or a list of objects" if name == "content" else "a list of objects"
        raise RequestError(f"has {name} that is not {wanted}")
    return content
