"""Runs a recording's requests through a Keeper of its own, which stores nothing and calls no model."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ctxkeeper.config import Config, limits
from ctxkeeper.errors import BudgetError, RequestError
from ctxkeeper.formats import format_of
from ctxkeeper.formats.json import Json
from ctxkeeper.inspection.pricing import Bill, Charge
from ctxkeeper.inspection.recording import Recording
from ctxkeeper.inspection.wire import Wire
from ctxkeeper.keeper import Keeper
from ctxkeeper.report import Report

ASSUMED_MODELS = {"chat": "gpt-6.2-sol", "responses": "gpt-6.2-sol", "messages": "claude-sonnet-5-6"}

_CONVERSATION = "replay"  # named, so that its facts outlive an app's own trimming
_NO_MODEL = "A replay calls no model, so it leaves out the config's summariser or extractor, and their cost."
_ASSUMED_WINDOW = (
    "The window of {} is unknown, and assumed to be {:,} tokens. "
    "Give the real one with inspect's --context-window, or under `models` in the config."
)


@dataclass(frozen=True, slots=True)
class Step:
    """One request, as the app made it and as ctxkeeper would have sent it."""

    number: int
    request: Json
    sent: Json
    report: Report
    untouched: Charge
    kept: Charge


class Replay:
    """Iterating gives each step once, and holds on to none, since a step is as large as the history."""

    def __init__(self, recording: Recording, config: Config, model: str | None = None) -> None:
        self.recording = recording
        self.config = _offline(config)
        self.model = model or recording.model or ASSUMED_MODELS[recording.api]
        self.is_model_assumed = not (model or recording.model)
        self.wire = Wire(recording.api, self.model)
        reply_tokens = format_of(recording.api).reply_tokens(recording.ends[-1][0].parameters)
        self.limits = limits.resolve(self.config, self.model, reply_tokens)
        self.notes = [*recording.notes]
        if self.config.policies != config.policies:
            self.notes.append(_NO_MODEL)
        if self.limits.profile.assumed:
            self.notes.append(_ASSUMED_WINDOW.format(self.model, self.limits.profile.window.tokens))

    @property
    def model_label(self) -> str:
        return self.model + (" (assumed; name yours with --model)" if self.is_model_assumed else "")

    def mentions(self, text: str) -> bool:
        """Whether the text is anywhere in the conversation, even in a part that the app later trimmed."""
        key = format_of(self.recording.api).history_key
        bodies = ({**saved.parameters, key: saved.items[start:]} for saved, start in self.recording.log)
        return any(self.wire.distance(body, text) is not None for body in bodies)

    def __len__(self) -> int:
        return len(self.recording.ends)

    def __iter__(self) -> Iterator[Step]:
        api, keeper = self.recording.api, Keeper(self.config)
        if self.recording.pins:
            keeper.store.change_pins(_CONVERSATION, lambda _: self.recording.pins)
        untouched, kept = Bill(api, self.model), Bill(api, self.model)
        is_long = False
        for number, request in enumerate(self.recording.requests(self.model), 1):
            try:
                # A live app's index catches up while the model replies; here nothing would give it time.
                # A history far short of Δ* is never searched, so it need not wait for the embedder.
                if not is_long and self.wire.history_size(request) > self.limits.delta_star.tokens // 3:
                    is_long = True
                    self._index_ahead(keeper)
                if is_long:
                    keeper.warm(request, api, conversation=_CONVERSATION)
                prepared = keeper.prepare(request, api, conversation=_CONVERSATION)
            except (BudgetError, RequestError) as error:
                raise type(error)(f"{self.recording.name}, request {number}: {error}") from None
            report = prepared.report
            yield Step(
                number,
                request,
                prepared.request,
                report,
                untouched.add(request, report.tokens_in),
                kept.add(prepared.request, report.tokens_out),
            )

    def _index_ahead(self, keeper: Keeper) -> None:
        """Show the Keeper the last request, so that it embeds what is to come while the replay goes on."""
        last = self.recording.request(*self.recording.ends[-1], self.model)
        with suppress(BudgetError, RequestError):  # reported when the replay gets there
            keeper.preview(last, self.recording.api)


def _offline(config: Config) -> Config:
    """The config without its store and its model calls, and with its changes applied, not only reported."""
    state, compaction = config.policies.state_block, config.policies.compaction
    policies = config.policies.model_copy(
        update={
            "state_block": state and state.model_copy(update={"extractor": None}),
            "compaction": compaction and compaction.model_copy(update={"summarize": None}),
        }
    )
    return config.model_copy(update={"store": None, "report_only": False, "policies": policies})
