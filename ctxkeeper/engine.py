"""The way of one request: take it in, lay it out, record that, write it and report on it."""

import logging
from collections.abc import Sequence
from functools import lru_cache

from ctxkeeper.config import Config
from ctxkeeper.policies.base import Policy
from ctxkeeper.policies.instructions import SystemPrompt, Task
from ctxkeeper.prepared import Call, Prepared
from ctxkeeper.prompt.layout import Layout
from ctxkeeper.prompt.ruler import Ruler
from ctxkeeper.providers.correction import Sent
from ctxkeeper.rewriting import reporting, wire
from ctxkeeper.rewriting.intake import Intake
from ctxkeeper.rewriting.rewriter import Rewriter
from ctxkeeper.rewriting.sizing import Sizing
from ctxkeeper.rewriting.summary import Summarizer
from ctxkeeper.rewriting.work import Work

log = logging.getLogger("ctxkeeper")

LOSSES_BEFORE_WARNING = 3

_SERVER_STATE = (
    "`{parameter}` keeps the history on the server, so the request passed through. Send the whole history "
    "instead{hint}, to have ctxkeeper manage it."
)
_UNKNOWN_MODEL = (
    "The window of {model!r} is unknown, so ctxkeeper assumes {window:,} tokens. "
    "Set it in the config: models: {{{model!r}: {{context_window: 128k}}}}"
)
_LOST_JOURNAL = (
    "Replies keep arriving whose requests this process did not prepare, and each costs a cut. If several "
    "workers serve one conversation, give them a shared `store`, such as sqlite:///chats.db."
)


class Engine:
    def __init__(
        self, config: Config, intake: Intake, sizing: Sizing, extra_policies: Sequence[Policy]
    ) -> None:
        self._config = config
        self._intake = intake
        self._sizing = sizing
        self._policies = _by_priority(config, extra_policies)
        self._warn_once = lru_cache(maxsize=1_024)(log.warning)
        self._losses = 0

    def prepare(self, call: Call) -> Prepared:
        if parameter := call.format.server_state(call.request):
            hint = " (a tool runner takes `thread=False`)" if parameter == "thread" else ""
            self._warn_once(note := _SERVER_STATE.format(parameter=parameter, hint=hint))
            return self.untouched(call, note)
        with self._intake.opened(call) as work:
            if not work:
                return self.untouched(call, "The request has no user message or tool result.")
            if not work.limits.aim:
                self._warn_once(
                    _UNKNOWN_MODEL.format(model=call.model, window=work.limits.profile.window.tokens)
                )
            layout = self._layout(work)
            report = reporting.rewritten(work, layout, self._config, self._policies)
            # In report-only mode the layout is worked out and recorded, but never written.
            shown = work.turn.untouched if self._config.report_only else layout
            request, headers = wire.render(work, shown)
            sent = _sent(work, work.turn.ruler(shown), layout)
            return Prepared(request, headers, report, call, sent)

    def untouched(self, call: Call, note: str) -> Prepared:
        report = reporting.passed_through(call, self._sizing.limits(call), self._config, note)
        return Prepared(dict(call.request), {}, report, call)

    def _layout(self, work: Work) -> Layout:
        call, journal, chosen = work.call, work.journal, self._config.policies
        rewriter = Rewriter(
            work=work,
            policies=self._policies,
            compaction=(work.is_bounded and chosen.compaction) or None,
            recap=chosen.recap or None,
            summarizer=self._summarizer(work),
        )
        layout, is_new = rewriter.layout()
        if call.is_preview:
            return layout
        # A first request that we left alone needs no record: nothing can depend on it.
        if is_new and not (layout.is_untouched and work.turn.anchor == 0 and call.conversation is None):
            layout = journal.record(layout)
        journal.remember(layout)
        self._losses += rewriter.lost_track
        if self._losses >= LOSSES_BEFORE_WARNING:
            self._warn_once(_LOST_JOURNAL)
        return layout

    def _summarizer(self, work: Work) -> Summarizer | None:
        compaction, call = self._config.policies.compaction, work.call
        if not (compaction and compaction.summarize):
            return None
        model = compaction.summarize.model or call.model
        limits = self._sizing.limits(Call({"model": model}, call.api, endpoint=call.endpoint))
        return Summarizer(
            compaction.summarize, model, work.turn.room.own(limits.max_prompt_tokens.tokens), work
        )


def _by_priority(config: Config, extra_policies: Sequence[Policy]) -> list[Policy]:
    """The order in which the policies are given their share of Δ*."""
    chosen = config.policies
    state = chosen.state_block
    facts = [state, Task(), SystemPrompt(place=state.system_prompt)] if state else []
    ordered = [chosen.question_duplication, *facts, *extra_policies, chosen.retrieval, chosen.recap]
    return [policy for policy in ordered if policy]


def _sent(work: Work, ruler: Ruler, layout: Layout) -> Sent:
    """The size of what leaves, to compare with the usage that comes back."""
    call, branch = work.call, work.branch
    uncertain = ruler.opening.guessed + branch.guessed[-1] - branch.guessed[ruler.first]
    is_whole = not (call.format.hides_input(call.request) or branch.transcript.compactions)
    rewrite, key = layout.rewrite, work.correction.key
    sent = Sent(ruler.size, max(0, ruler.size - uncertain), is_whole, (key, (rewrite.anchor, rewrite.id)))
    # Providers drop earlier turns' reasoning by rules of their own, so with any, usage need not grow.
    if branch.sent and branch.sent.link == (key, rewrite.parent) and not branch.transcript.reasoned:
        sent.baseline, sent.stalls = branch.sent.baseline, branch.sent.stalls
    if not call.is_preview:
        branch.sent = sent
    return sent
