"""What every wire format must be able to do. The defaults are those that OpenAI's two share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from ctxkeeper.errors import RequestError
from ctxkeeper.formats.json import TEXT_TYPES, Json, field, markers
from ctxkeeper.formats.meter import Meter
from ctxkeeper.transcript import Message, Part, Role

Request = Mapping[str, Any]

MAX_MESSAGES = 2_000_000
ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


class Format(ABC):
    """Edits take plain items and return new ones; none changes its argument."""

    api: ClassVar[str]
    history_key: ClassVar[str] = "messages"
    text_type: ClassVar[str] = "text"
    system_key: ClassVar[str | None] = None  # the parameter that holds a system prompt
    schema_keys: ClassVar[tuple[str, ...]]  # parameters that the model reads, ahead of the history
    reply_keys: ClassVar[tuple[str, ...]]  # parameters that bound the reply
    server_state_keys: ClassVar[tuple[str, ...]] = ()
    tools_overhead: ClassVar[int] = 20
    refuses_stale_reasoning: ClassVar[bool] = False  # where false, the server drops it by itself
    splits_replies: ClassVar[bool] = False  # one reply's calls may come back apart, each beside its result

    def items(self, request: Request) -> list[Any]:
        items = request.get(self.history_key)
        if not isinstance(items, Iterable) or isinstance(items, str | bytes | Mapping):
            raise RequestError(
                f"A {self.api!r} request needs a list in {self.history_key!r}, not {type(items).__name__}. "
                "Check the request, and that `api` names its format."
            )
        items = items if isinstance(items, list) else list(items)
        if len(items) > MAX_MESSAGES:
            raise RequestError(
                f"The history has {len(items):,} messages; the limit is {MAX_MESSAGES:,}. Trim it."
            )
        return items

    def opening_length(self, items: list[Any]) -> int:
        """How many leading items make up the system prompt."""
        length = 0
        while length < len(items) and field(items[length], "role") in ("system", "developer"):
            length += 1
        return length

    def reply_tokens(self, request: Request) -> int | None:
        return next(
            (request[key] for key in self.reply_keys if type(request.get(key)) is int and request[key] > 0),
            None,
        )

    def server_state(self, request: Request) -> str | None:
        """The parameter by which the server holds part of this history."""
        return next((key for key in self.server_state_keys if request.get(key)), None)

    def provider_compacts(self, request: Request) -> bool:
        """Whether the app has asked the provider to shorten the history."""
        return False

    def hides_input(self, request: Request) -> bool:
        """Whether the provider may read text that is not in the request, or skip some that is."""
        tools = request.get("tools")
        kinds = [field(tool, "type") for tool in tools] if isinstance(tools, list | tuple) else []
        hosted = any(kind not in (None, "function", "custom") for kind in kinds)
        keys = ("context_management", "mcp_servers", "prompt", "web_search_options")
        return hosted or request.get("truncation") == "auto" or any(request.get(key) for key in keys)

    @abstractmethod
    def read(self, item: Json, meter: Meter) -> Message: ...

    @abstractmethod
    def prompt_tokens(self, response: object) -> int | None:
        """The prompt's size as a response, or one event of a stream, reports it."""

    @abstractmethod
    def with_stub(self, item: Json, part: Part, text: str) -> Json:
        """The item with `text` in place of one call's arguments or one result."""

    @abstractmethod
    def tool_definition(self, name: str, description: str, schema: Json) -> Json: ...

    def with_text(self, item: Json, before: str, after: str) -> list[Json]:
        """An input item with our text around it."""
        if item.get("role") != "user":
            return [item, self.message("user", after)]
        content = item.get("content") or ""
        if isinstance(content, str):
            return [{**item, "content": _join(before, content, after)}]
        # Joining text to text gives the same prompt whether the app sends a string or a block.
        blocks = list(content)
        if before and blocks[0].get("type") in TEXT_TYPES:
            blocks[0] = {**blocks[0], "text": _join(before, blocks[0]["text"])}
        elif before:
            blocks.insert(0, self.text_block(before))
        if after and blocks[-1].get("type") in TEXT_TYPES:
            blocks[-1] = {**blocks[-1], "text": _join(blocks[-1]["text"], after)}
        elif after:
            blocks.append(self.text_block(after))
        return [{**item, "content": blocks}]

    def with_marker(self, item: Json, marker: Json) -> Json:
        """The first item after a cut, with a cache marker that an archived item held."""
        content = item.get("content")
        blocks = [self.text_block(content)] if isinstance(content, str) else content
        if not blocks or markers(blocks[0]):
            return item
        return {**item, "content": [{**blocks[0], **marker}, *blocks[1:]]}

    def without_reasoning(self, item: Json) -> Json | None:
        return item

    def tolerate_stale_reasoning(self, request: Json) -> dict[str, str]:
        """Set the request to drop invalid reasoning rather than fail. Returns the headers for that."""
        return {}

    def can_tolerate_stale_reasoning(self, request: Request) -> bool:
        return True

    def message(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    def text_block(self, text: str) -> Json:
        return {"type": self.text_type, "text": text}

    def stub_content(self, replaced: object, text: str) -> str | list[Json]:
        marker = markers(replaced)
        return [{**self.text_block(text), **marker}] if marker else text


def role_of(item: Json) -> Role:
    role = item.get("role")
    if not isinstance(role, str):
        raise RequestError("has no role; give it one such as 'user' or 'assistant'")
    return ROLES.get(role, "assistant")  # an unknown role has no authority and takes no insertion


def whole_number(value: object) -> int | None:
    return value if type(value) is int else None


def _join(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
