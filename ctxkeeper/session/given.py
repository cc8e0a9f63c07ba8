"""Checks what an app gives a session, and writes it as the API's items."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ctxkeeper.errors import RequestError
from ctxkeeper.facts import GivenFacts
from ctxkeeper.formats import Api, format_of
from ctxkeeper.formats.json import Json, plain
from ctxkeeper.session.dialects.base import Dialect
from ctxkeeper.session.images import Image, image_url
from ctxkeeper.text import well_formed

Content = str | Sequence[Json] | None
ToolResults = Mapping[str, object] | Sequence[Json] | None

NOT_RUN = "This call was not run, because the user sent a new message."
_RESERVED = {
    **dict.fromkeys(("messages", "input"), "give earlier messages as history="),
    **dict.fromkeys(("previous_response_id", "conversation", "thread"), "to resume one, give it an id="),
    "stream": "use its stream() method",
    "system": "give the system prompt when you create it",
    "background": "it waits for each reply",
}


@dataclass(frozen=True, slots=True)
class Given:
    """What the app gave for one turn."""

    content: Content
    images: Image | Sequence[Image]
    tool_results: ToolResults
    facts: GivenFacts | None
    options: Json

    def user_message(self, api: Api, dialect: Dialect) -> list[Json]:
        """The one message, or none on a turn that only answers calls."""
        content, images = self.content, self.images
        images = images if isinstance(images, list | tuple) else [images]  # type: ignore[list-item]
        blocks = [dialect.image(image_url(image)) for image in images]
        if isinstance(content, str):
            if content.strip() and not blocks:
                return [{"role": "user", "content": well_formed(content)}]
            blocks += [format_of(api).text_block(well_formed(content))] if content.strip() else []
        elif isinstance(content, list | tuple) and all(
            isinstance(part, dict) and "type" in part for part in content
        ):
            blocks += plain(content)
        elif content is not None:
            raise RequestError(
                f"A message is text or a list of content blocks, not this {type(content).__name__}."
            )
        if content is not None and not blocks:
            raise RequestError("The message is empty. Give it some text or an image.")
        return [{"role": "user", "content": blocks}] if blocks else []


def opening_items(history: Iterable[Any], api: Api, *, has_system: bool) -> list[Json]:
    items: list[Json] = plain(list(history))
    if not all(isinstance(item, dict) and ("role" in item or "type" in item) for item in items):
        raise RequestError(
            "`history` must be a list of messages, such as [{'role': 'user', 'content': 'Hi'}]."
        )
    if format_of(api).opening_length(items) and (has_system or api == "messages"):
        raise RequestError("`history` opens with a system message. Remove it, and give its text as system=.")
    return items


def result_items(given: Sequence[Json]) -> list[Json]:
    """Tool results that the app wrote in the API's own form."""
    if not all(isinstance(item, dict) for item in given):
        raise RequestError("Give tool_results as a dict of each call's id to its result.")
    return list(plain(given))


def results_by_id(
    given: Mapping[str, object], awaited: list[str], *, user_spoke: bool
) -> Mapping[str, object]:
    """A result for each awaited call. A new message with no results abandons the calls."""
    results = given or dict.fromkeys(awaited if user_spoke else (), NOT_RUN)
    if set(results) != set(awaited):
        raise RequestError(
            f"tool_results must answer exactly the pending calls, {awaited}, but answers {list(results)}. "
            "See the session's pending_calls."
        )
    return results


def checked_options(options: Json) -> Json:
    for key in options.keys() & _RESERVED.keys():
        raise RequestError(f"A session does not take {key!r}: {_RESERVED[key]}.")
    if options.get("n") not in (None, 1):
        raise RequestError("A session does not take 'n': its history has room for one reply a turn.")
    return {**options, "tools": list(options["tools"])} if options.get("tools") else options
