"""Reads and edits the JSON of the three APIs. The rest of the core never sees their shapes."""

from typing import Literal

from ctxkeeper.errors import RequestError
from ctxkeeper.formats.base import Format
from ctxkeeper.formats.chat import Chat
from ctxkeeper.formats.messages import Messages
from ctxkeeper.formats.responses import Responses

Api = Literal["chat", "responses", "messages"]

_FORMATS: dict[str, Format] = {"chat": Chat(), "responses": Responses(), "messages": Messages()}


def format_of(api: str) -> Format:
    if api not in _FORMATS:
        raise RequestError(f"api must be 'chat', 'responses' or 'messages', not {api!r}.")
    return _FORMATS[api]
