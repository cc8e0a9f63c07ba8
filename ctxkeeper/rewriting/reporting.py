"""Puts what was done to a request into its report."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from ctxkeeper.config import Config
from ctxkeeper.config.limits import Limits
from ctxkeeper.policies.base import Policy
from ctxkeeper.prepared import Call
from ctxkeeper.prompt.layout import Layout, Rewrite
from ctxkeeper.prompt.ruler import Ruler
from ctxkeeper.prompt.view import View
from ctxkeeper.report import Edit, Report
from ctxkeeper.rewriting.measures import Measures
from ctxkeeper.rewriting.work import Work

NO_PLACE = "the request ends where its format allows no insertion, so earlier ones were only replayed"
PROVIDER_COMPACTS = "the provider manages this history's length, so ctxkeeper does not cut it to the budget"

_REASONS = {
    "sweep": "a cut removes earlier insertions",
    "archive": "old turns made room, and stay retrievable",
    "clear": "old tool output and arguments made room",
    "clamp": "a tool result was too large to send whole",
    "strip_reasoning": "the cut invalidated this thinking, so it was left out",
    "drop_reasoning": "the cut invalidated this reasoning, which has to stay, so the provider will drop it",
}


def passed_through(call: Call, limits: Limits, config: Config, note: str) -> Report:
    return _report(call, limits, config, outcome="passed_through", notes=(note,))


def rewritten(work: Work, layout: Layout, config: Config, policies: Sequence[Policy]) -> Report:
    turn, rewrite = work.turn, layout.rewrite
    measures = _measures(work, layout, config, policies)
    notes = {NO_PLACE: not turn.takes_insertion, PROVIDER_COMPACTS: not work.is_bounded}
    return _report(
        work.call,
        work.limits,
        config,
        outcome="unchanged" if layout.is_untouched else "rewritten",
        turn=turn.transcript.turns[turn.anchor],
        tokens_in=measures.scaled(measures.incoming.size),
        tokens_out=measures.scaled(measures.outgoing.size),
        inserted_tokens=measures.scaled(layout.inserted.since(0) + measures.outgoing.front_tokens),
        prefix_kept=rewrite.prefix_kept,
        cut=rewrite.cut and rewrite.cut.reason,
        edits=tuple(_edits(rewrite, measures)),
        notes=tuple(note for note, applies in notes.items() if applies),
        degraded=(*work.faults.messages, *(turn.index.degraded if turn.index else ())),
        measure_facts=measures.statuses,
        measure_segments=measures.segments,
    )


def _report(call: Call, limits: Limits, config: Config, **findings: Any) -> Report:
    return Report(
        api=call.api,
        model=call.model,
        conversation=call.conversation,
        report_only=config.report_only,
        delta_star=limits.delta_star.tokens,
        max_prompt_tokens=limits.max_prompt_tokens.tokens,
        **findings,
    )


def _measures(work: Work, layout: Layout, config: Config, policies: Sequence[Policy]) -> Measures:
    turn, transcript = work.turn, work.turn.transcript
    snapshot = partial(
        Ruler, list(transcript.messages), list(transcript.starts), transcript.floor, turn.opening
    )
    outgoing = snapshot(layout, turn.count)
    view = View(turn, outgoing)
    tracked = [
        work.faults.attempt(f"{policy.name} policy", partial(policy.tracks, view)) or ()
        for policy in policies
    ]
    is_off = None if config.policies.state_block else "the state block is turned off"
    return Measures(
        incoming=snapshot(turn.untouched, turn.count),
        outgoing=outgoing,
        facts=[turn.pinned, *tracked],
        pins=turn.pins,
        scale=work.correction.scale,
        delta_star=work.limits.delta_star.tokens,
        shift=work.shift,
        obstacle=is_off if turn.takes_insertion else NO_PLACE,
    )


def _edits(rewrite: Rewrite, measures: Measures) -> Iterator[Edit]:
    for change in rewrite.cut.changes if rewrite.cut else ():
        reason, tokens = _REASONS[change.action], -measures.scaled(change.saved)
        yield Edit(
            policy="compaction", action=change.action, reason=reason, tokens=tokens, messages=change.messages
        )
    for block in rewrite.blocks:
        tokens = measures.scaled(block.tokens)
        yield Edit(policy=block.policy, action="insert", reason=block.reason, tokens=tokens, text=block.text)
