"""What goes into the core, and what comes out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ctxkeeper.calls import Ask, no_model
from ctxkeeper.errors import RequestError
from ctxkeeper.facts import GivenFacts
from ctxkeeper.formats import format_of
from ctxkeeper.formats.base import Format, Request
from ctxkeeper.formats.json import Json
from ctxkeeper.providers.correction import Sent
from ctxkeeper.providers.models import Sourced
from ctxkeeper.report import Report


@dataclass(frozen=True, slots=True)
class Call:
    """One request, with all that the app said about it."""

    request: Request
    api: str
    conversation: str | None = None
    facts: GivenFacts | None = None
    endpoint: str = ""
    ask: Ask = no_model
    is_preview: bool = False  # nothing is recorded
    refusal: str | None = None  # set for a corrected retry
    window: Sourced | None = None  # what that refusal leaves room for

    def __post_init__(self) -> None:
        if not isinstance(self.request, Mapping):
            kind = type(self.request).__name__
            raise RequestError(f"A request is a dict of the API's parameters, not a {kind}.")
        if isinstance(history := self.request.get(self.format.history_key), Iterator):
            object.__setattr__(self, "request", {**self.request, self.format.history_key: list(history)})

    @property
    def format(self) -> Format:
        return format_of(self.api)

    @property
    def model(self) -> str:
        return str(self.request.get("model") or "")

    @property
    def reply_tokens(self) -> int | None:
        return self.format.reply_tokens(self.request)


@dataclass(frozen=True, slots=True)
class Prepared:
    """What to send, with these extra headers, and what was done to it."""

    request: Json = field(repr=False)
    headers: dict[str, str]
    report: Report
    call: Call = field(repr=False, compare=False)
    sent: Sent | None = field(default=None, repr=False, compare=False)
