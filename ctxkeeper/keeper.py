"""The core that every interface stands on: one request in, one request and its report out."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from ctxkeeper import recall, telemetry
from ctxkeeper.calls import Ask, no_model
from ctxkeeper.config.loading import ConfigLike, load_config
from ctxkeeper.engine import Engine
from ctxkeeper.errors import BudgetError, ConfigError, FactError, RequestError
from ctxkeeper.facts import Fact, GivenFacts, fact_text
from ctxkeeper.formats.base import Request
from ctxkeeper.history.conversations import Conversations
from ctxkeeper.history.export import export_conversation
from ctxkeeper.policies.base import Policy
from ctxkeeper.prepared import Call, Prepared
from ctxkeeper.prompt.view import View
from ctxkeeper.providers.refusals import Mismatch, diagnose
from ctxkeeper.report import Report
from ctxkeeper.rewriting.intake import Intake
from ctxkeeper.rewriting.known_facts import captured_facts
from ctxkeeper.rewriting.sizing import Sizing
from ctxkeeper.store import open_store
from ctxkeeper.store.base import Listing


class Keeper:
    """Safe to share among threads. It blocks, and calls no provider unless a policy is told to."""

    def __init__(
        self,
        config: ConfigLike = None,
        *,
        policies: Sequence[Policy] = (),
        on_report: Callable[[Report], object] | None = None,
    ) -> None:
        """`policies` are the app's own, which run beside the five. `on_report` gets every request's report."""
        if not all(isinstance(policy, Policy) for policy in policies):
            raise ConfigError(
                "`policies` takes instances of ctxkeeper.Policy. The built-in five are set in the config."
            )
        self.config = load_config(config)
        self.store = open_store(self.config.store)
        self._conversations = Conversations(self.store)
        self._sizing = Sizing(self.config)
        self._intake = Intake(self.config, self._conversations, self._sizing, policies)
        self._engine = Engine(self.config, self._intake, self._sizing, policies)
        self._on_report = on_report

    def prepare(
        self,
        request: Request,
        api: str = "chat",
        *,
        conversation: str | None = None,
        facts: GivenFacts | None = None,
        endpoint: str = "",
        ask: Ask = no_model,
    ) -> Prepared:
        """The request to send in place of this one, which is left as it is.

        `facts` are the conversation's current facts; None keeps the last ones given. Corrections are kept
        apart by `endpoint`. `ask` makes the model calls of the opt-in summariser and extractor.
        """
        return self._prepare(
            Call(request, api, conversation, facts, endpoint, no_model if self.config.report_only else ask)
        )

    def preview(
        self,
        request: Request,
        api: str = "chat",
        *,
        conversation: str | None = None,
        facts: GivenFacts | None = None,
        endpoint: str = "",
    ) -> Prepared:
        """What `prepare` would send, with nothing recorded and no model called: for counting tokens."""
        return self._prepare(Call(request, api, conversation, facts, endpoint, is_preview=True))

    def observe(self, prepared: Prepared, response: object) -> None:
        """Correct our counts from the usage in a response, or in one event of its stream."""
        call, sent = prepared.call, prepared.sent
        reported = call.format.prompt_tokens(response)
        if reported and sent and sent.reported is None:
            self._sizing.correction(call).observe(sent, reported)

    def recover(self, prepared: Prepared, error_body: object) -> Prepared | None:
        """The one corrected retry after a context-overflow or thinking-mismatch refusal; else None."""
        call, sent = prepared.call, prepared.sent
        refusal = diagnose(error_body)
        if not (refusal and sent) or call.refusal or call.is_preview or self.config.report_only:
            return None
        correction = self._sizing.correction(call)
        if isinstance(refusal, Mismatch):
            correction.binds_reasoning = True
            retry = replace(call, refusal="the provider refused a thinking block")
        else:
            window = correction.overflowed(sent, refusal, call.reply_tokens or 0)
            retry = replace(call, refusal="the provider refused the request as too long", window=window)
        try:
            corrected = self._prepare(retry)
        except BudgetError:
            return None
        return corrected if corrected.request != prepared.request else None

    def warm(self, request: Request, api: str = "chat", *, conversation: str | None = None) -> None:
        """Return once this history is fully indexed, or the embedder has failed or not loaded in time."""
        with self._intake.opened(Call(request, api, conversation, is_preview=True), indexed=True):
            pass

    def recall(
        self,
        request: Request,
        api: str,
        arguments: Mapping[str, object] | str,
        *,
        conversation: str | None = None,
    ) -> str:
        """Answer a call of `recall_tool`, given the app's own history."""
        with self._intake.opened(Call(request, api, conversation, is_preview=True), indexed=True) as work:
            if not work:
                return "This conversation has no history yet."
            return recall.answer(View(work.turn, work.turn.ruler(work.turn.untouched)), arguments)

    def pin(self, conversation: str, key: str, value: object) -> None:
        """Keep a fact within Δ* from now on. The same key again replaces the value."""
        text = fact_text(key, value)
        self._conversations.change(conversation, lambda pins: pins.pin(key, text))

    def forget(self, conversation: str, key: str) -> None:
        """Take a pinned or captured fact out of our insertions, and never restate or recall it again."""
        facts = {fact.key: fact.text for fact in self.facts(conversation)}
        if key not in facts:
            raise FactError(f"This conversation has no fact {key!r}. facts() lists the keys that it has.")
        self._conversations.change(conversation, lambda pins: pins.forget(key, facts[key]))

    def facts(self, conversation: str) -> list[Fact]:
        """The pinned facts, then those captured from the user's words, oldest first."""
        pins = self._conversations.pins(conversation)
        captured = captured_facts(conversation, self._conversations, self._intake)
        return [
            *pins.current(self.config.facts),
            *(fact for fact in captured if not pins.is_forgotten(fact.text)),
        ]

    def delete(self, conversation: str) -> bool:
        """Remove a conversation and every copy derived from it. False if there was none."""
        return self._conversations.delete(conversation)

    def conversations(self) -> list[Listing]:
        """The named conversations in the store."""
        return self.store.conversations()

    def export(self, conversation: str) -> dict[str, Any] | None:
        """All that the store holds of a conversation, as JSON; None if there is none."""
        return export_conversation(self.store, conversation)

    def prune(self, older_than: timedelta) -> int:
        """Delete what has not been used for that long. Returns how many named conversations went."""
        return self._conversations.prune(older_than)

    def _prepare(self, call: Call) -> Prepared:
        started = time.time_ns()
        try:
            prepared = self._engine.prepare(call)
        except (BudgetError, RequestError) as error:
            if not self.config.report_only:
                raise
            prepared = self._engine.untouched(
                call, f"Outside report-only mode this would have failed: {error}"
            )
        if not call.is_preview:
            telemetry.publish(prepared.report, self._on_report, started)
        return prepared
