"""The way of one request: read it, find its branch, lay it out, write it and report on it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from ctxkeeper import seen, tokens, wire
from ctxkeeper.branch import Branch, Scope
from ctxkeeper.branches import Branches
from ctxkeeper.budget import Room
from ctxkeeper.calls import Ask, no_model
from ctxkeeper.config import Config
from ctxkeeper.conversations import Conversation, Conversations
from ctxkeeper.correction import Correction, Sent
from ctxkeeper.errors import RequestError
from ctxkeeper.facts import Fact, GivenFacts
from ctxkeeper.faults import Faults
from ctxkeeper.formats import format_of
from ctxkeeper.formats.base import Format, Request
from ctxkeeper.formats.json import Json
from ctxkeeper.formats.meter import Meter
from ctxkeeper.journal import Journal
from ctxkeeper.layout import Cut, Layout
from ctxkeeper.limits import Limits, resolve
from ctxkeeper.models import Sourced, profile
from ctxkeeper.policies.base import Policy
from ctxkeeper.policies.instructions import SystemPrompt, Task
from ctxkeeper.reader import Items, Reader
from ctxkeeper.report import Report
from ctxkeeper.reporting import Measures
from ctxkeeper.rewriter import Rewriter
from ctxkeeper.store.base import Store
from ctxkeeper.summary import Summarizer
from ctxkeeper.text import digest
from ctxkeeper.view import Turn, View

if TYPE_CHECKING:
    from ctxkeeper.retrieval import Retriever

log = logging.getLogger("ctxkeeper")

UNLIMITED = 10**12
LOSSES_BEFORE_WARNING = 3
NO_PLACE = "the request ends where its format allows no insertion, so earlier ones were only replayed"
PROVIDER_COMPACTS = "the provider manages this history's length, so ctxkeeper does not cut it to the budget"


@dataclass(frozen=True, slots=True)
class Call:
    """One request with all that the app said about it."""

    request: Request
    api: str
    conversation: str | None = None
    facts: GivenFacts | None = None
    endpoint: str = ""
    ask: Ask = no_model
    is_preview: bool = False
    refusal: str | None = None  # set for a corrected retry
    window: Sourced | None = None  # what the refusal leaves room for

    def __post_init__(self) -> None:
        if not isinstance(self.request, Mapping):
            raise RequestError(
                f"A request is a dict of the API's parameters, not a {type(self.request).__name__}."
            )

    @property
    def format(self) -> Format:
        return format_of(self.api)

    @property
    def model(self) -> str:
        return str(self.request.get("model") or "")


@dataclass(frozen=True, slots=True)
class Prepared:
    """What to send, and what was done to it."""

    request: Json = field(repr=False)
    headers: dict[str, str]
    report: Report
    call: Call = field(repr=False, compare=False)
    sent: Sent | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class _Work:
    """One call, opened on its branch."""

    call: Call
    conversation: Conversation
    branch: Branch
    items: Items
    limits: Limits
    correction: Correction
    faults: Faults
    turn: Turn

    @property
    def shift(self) -> int:
        return self.items.opening - self.turn.offset


class Engine:
    def __init__(self, config: Config, store: Store, extra_policies: Sequence[Policy]) -> None:
        self.config = config
        self.branches = Branches()
        self.conversations = Conversations(store, self.branches)
        self.correction = lru_cache(maxsize=1_024)(lambda endpoint, model: Correction(profile(model)))
        self.log_once = lru_cache(maxsize=1_024)(log.log)
        self._reader = cache(lambda api, meter: Reader(format_of(api), meter))
        self._losses = 0

        chosen = config.policies
        state = chosen.state_block
        facts = [state, Task(), SystemPrompt(place=state.system_prompt)] if state else []
        by_priority = [chosen.question_duplication, *facts, *extra_policies, chosen.retrieval, chosen.recap]
        self._policies = [policy for policy in by_priority if policy]
        settings = [
            config.model_dump(exclude={"store", "facts"}),
            *((policy.name, policy) for policy in extra_policies),
        ]
        described = to_json(
            settings, fallback=lambda value: getattr(value, "__qualname__", type(value).__name__)
        )
        self._journal_kind = f"rewrite:{digest(described).hex()[:16]}"

    def prepare(self, call: Call) -> Prepared:
        if parameter := call.format.server_state(call.request):
            note = f"`{parameter}` keeps the history on the server, so the request passed through. "
            note += "Send the whole history instead, to have ctxkeeper manage it."
            self.log_once(logging.WARNING, note)
            return self.untouched(call, note)
        with self._opened(call) as work:
            return (
                self._rewritten(work)
                if work
                else self.untouched(call, "The request has no user message or tool result.")
            )

    def untouched(self, call: Call, note: str) -> Prepared:
        limits = resolve(self.config, call.model, call.format.reply_tokens(call.request))
        return Prepared(
            dict(call.request), {}, self._report(call, limits, outcome="passed_through", notes=(note,)), call
        )

    @contextmanager
    def indexed(self, call: Call) -> Iterator[View | None]:
        """A view of the history as the app holds it, once all of it can be searched."""
        with self._opened(call, wait=True) as work:
            yield work and View(work.turn, work.turn.ruler(Layout()))

    def captured(self, name: str) -> Sequence[Fact]:
        """The facts captured from a named conversation's latest request, on this worker or another."""
        shelf = self.conversations.open(name, None, Faults(), save=False).shelf
        branches = self.branches.of(name)
        if branches and not (shelf and shelf.store.durable):
            return branches[-1].captured.facts
        if not (stored := shelf and seen.stored_history(shelf)):
            return ()
        request = {
            "model": branches[-1].model if branches else "",
            format_of(stored[0]).history_key: stored[1],
        }
        with self._opened(Call(request, stored[0], name, is_preview=True)) as work:
            return work.turn.captured if work else ()

    @contextmanager
    def _opened(self, call: Call, *, wait: bool = False) -> Iterator[_Work | None]:
        correction = self.correction(call.endpoint, call.model)
        learned = min(filter(None, [correction.window, call.window]), default=None)
        limits = resolve(self.config, call.model, call.format.reply_tokens(call.request), learned)
        known = (
            replace(limits.profile, binds_reasoning=True) if correction.binds_reasoning else limits.profile
        )
        reader: Reader = self._reader(call.api, Meter(tokens.counter(known.encoding), known.images))
        items = Items(reader, call.format.items(call.request))
        opening, held = reader.opening(call.request, items, known)

        faults = Faults()
        conversation = self.conversations.open(
            call.conversation, call.facts, faults, save=not call.is_preview
        )
        shelf = conversation.shelf if conversation.name else None

        def restore(branch: Branch) -> None:
            if shelf:
                faults.attempt("store", partial(seen.restore, shelf, items, branch))

        with self.branches.checkout(
            Scope(conversation.name, reader), conversation.opened, items, restore
        ) as branch:
            branch.held, branch.model = held, call.model
            transcript = branch.transcript
            anchor = transcript.newest_input()
            if anchor is None or anchor < branch.offset:
                yield None
                return
            if shelf and not call.is_preview:
                faults.attempt("store", partial(seen.save, shelf, branch))
            newest = transcript.messages[anchor]
            task = (
                transcript.messages[transcript.requests[-1]].tokens
                if newest.role == "tool" and transcript.requests
                else 0
            )
            room = _room(limits, correction.scale, reader.meter.counter.margin, opening.tokens + task)
            self._study(call, conversation, branch, room, faults, wait=wait)
            turn = Turn(
                transcript=transcript,
                anchor=anchor,
                offset=branch.offset,
                opening=opening,
                room=room,
                profile=known,
                count=branch.count,
                pins=conversation.pins,
                pinned=conversation.pins.current(self.config.facts),
                captured=branch.captured.facts,
                index=branch.index,
                takes_insertion=transcript.takes_insertion(anchor)
                and (newest.role == "user" or known.user_after_tool),
            )
            yield _Work(call, conversation, branch, items, limits, correction, faults, turn)

    def _study(
        self,
        call: Call,
        conversation: Conversation,
        branch: Branch,
        room: Room,
        faults: Faults,
        *,
        wait: bool,
    ) -> None:
        """Bring the branch's captured facts and its index up to date."""
        state, shelf, transcript = self.config.policies.state_block, conversation.shelf, branch.transcript
        if state and state.capture:
            branch.captured.update()
        if state and state.extractor and shelf:
            faults.attempt(
                "extractor", partial(branch.captured.extract, call.ask, shelf, state.extractor, call.model)
            )
        is_one_shot = not any(message.role == "assistant" for message in transcript.messages)
        if self._retriever_wanted and (
            wait or (transcript.tokens > room.delta_star // 2 and not is_one_shot)
        ):
            branch.index = branch.index or self._retriever.index(
                transcript, shelf if shelf and shelf.store.durable else None
            )
        if branch.index:
            faults.attempt("index", partial(branch.index.update, wait=wait))

    @property
    def _retriever_wanted(self) -> bool:
        return bool(self.config.policies.retrieval)

    @cached_property
    def _retriever(self) -> "Retriever":
        from ctxkeeper.retrieval import Retriever  # numpy and FAISS, which short chats never need

        assert self.config.policies.retrieval
        return Retriever(self.config.policies.retrieval)

    def _rewritten(self, work: _Work) -> Prepared:
        call, branch, turn, chosen = work.call, work.branch, work.turn, self.config.policies
        self._explain_assumptions(work.limits)
        is_bounded = bool(call.refusal) or not (
            call.format.provider_compacts(call.request) or turn.transcript.compactions
        )
        journal = Journal(
            branch.nodes, branch.layouts, work.conversation.shelf, self._journal_kind, work.faults
        )
        rewriter = Rewriter(
            turn=turn,
            format=call.format,
            request=call.request,
            nodes=branch.nodes,
            journal=journal,
            policies=self._policies,
            compaction=(is_bounded and chosen.compaction) or None,
            recap=chosen.recap or None,
            summarizer=self._summarizer(work),
            faults=work.faults,
            is_named=work.conversation.name is not None,
            is_bounded=is_bounded,
        )
        layout, is_new = rewriter.layout(call.refusal)
        earlier = branch.layouts[-1] if branch.layouts else None
        if not call.is_preview:
            # A first request that we left alone needs no record: nothing can depend on it.
            if is_new and not (layout.is_untouched and turn.anchor == 0 and work.conversation.name is None):
                layout = journal.record(layout)
            journal.remember(layout)
            self._count_loss(rewriter.lost_track)

        notes = [NO_PLACE] * (not turn.takes_insertion) + [PROVIDER_COMPACTS] * (not is_bounded)
        report, sent = self._measured(work, layout, tuple(notes))
        if earlier and branch.sent and layout.rewrite.parent == (earlier.rewrite.anchor, earlier.rewrite.id):
            sent.baseline = branch.sent.baseline
        branch.sent = branch.sent if call.is_preview else sent
        shown = Layout() if self.config.report_only else layout
        request, headers = wire.render(
            call.request, call.format, work.items.raw, work.shift, turn.transcript.messages, shown
        )
        return Prepared(request, headers, report, call, sent)

    def _measured(self, work: _Work, layout: Layout, notes: tuple[str, ...]) -> tuple[Report, Sent]:
        call, turn, guessed = work.call, work.turn, work.branch.guessed
        view = View(turn, turn.ruler(layout))
        obstacle = (
            NO_PLACE
            if not turn.takes_insertion
            else None
            if self.config.policies.state_block
            else "the state block is turned off"
        )
        measures = Measures.of(
            turn,
            Layout.after(Cut(start=turn.offset)),
            layout,
            facts=[
                turn.pinned,
                *(
                    work.faults.attempt(f"{policy.name} policy", partial(policy.tracks, view)) or ()
                    for policy in self._policies
                ),
            ],
            scale=work.correction.scale,
            delta_star=work.limits.delta_star.tokens,
            shift=work.shift,
            obstacle=obstacle,
        )
        report = self._report(
            call,
            work.limits,
            outcome="unchanged" if layout.is_untouched else "rewritten",
            turn=turn.transcript.turns[turn.anchor],
            tokens_in=measures.scaled(measures.incoming.size),
            tokens_out=measures.scaled(measures.outgoing.size),
            inserted_tokens=measures.scaled(layout.inserted.since(0) + measures.outgoing.front_tokens),
            prefix_kept=layout.rewrite.prefix_kept,
            cut=layout.rewrite.cut and layout.rewrite.cut.reason,
            edits=measures.edits(),
            notes=notes,
            degraded=(*work.faults.messages, *(turn.index.degraded if turn.index else ())),
            measure_facts=measures.statuses,
            measure_segments=measures.segments,
        )
        ruler = measures.incoming if self.config.report_only else measures.outgoing
        uncertain = turn.opening.guessed + guessed[-1] - guessed[ruler.first]
        is_whole = not (call.format.hides_input(call.request) or turn.transcript.compactions)
        return report, Sent(ruler.size, max(0, ruler.size - uncertain), is_whole)

    def _report(self, call: Call, limits: Limits, **findings: Any) -> Report:
        return Report(
            api=call.api,
            model=call.model,
            conversation=call.conversation,
            report_only=self.config.report_only,
            delta_star=limits.delta_star.tokens,
            max_prompt_tokens=limits.max_prompt_tokens.tokens,
            **findings,
        )

    def _summarizer(self, work: _Work) -> Summarizer | None:
        compaction, call = self.config.policies.compaction, work.call
        if not (compaction and compaction.summarize):
            return None
        model = compaction.summarize.model or call.model
        limits = resolve(self.config, model, learned=self.correction(call.endpoint, model).window)
        size = work.turn.room.own(limits.max_prompt_tokens.tokens)
        return Summarizer(
            compaction.summarize,
            call.ask,
            model,
            size,
            work.branch.nodes,
            work.conversation.shelf,
            work.faults,
        )

    def _explain_assumptions(self, limits: Limits) -> None:
        if limits.profile.assumed and limits.ceiling is None:
            name, window = limits.profile.name, limits.profile.window.tokens
            self.log_once(
                logging.WARNING,
                "The window of %r is unknown, so ctxkeeper assumes %d tokens. "
                "Set it in the config: models: {%r: {context_window: 128k}}",
                name,
                window,
                name,
            )

    def _count_loss(self, lost_track: bool) -> None:
        self._losses += lost_track
        if self._losses >= LOSSES_BEFORE_WARNING:
            self.log_once(
                logging.WARNING,
                "Replies keep arriving whose requests this process did not prepare, and each costs a cut. If several "
                "workers serve one conversation, give them a shared `store`, such as sqlite:///chats.db.",
            )


def _room(limits: Limits, scale: float, margin: float, fixed: int) -> Room:
    """`fixed` is what no cut can remove."""
    padded = scale * (1 + margin)
    ceiling = int(limits.ceiling.tokens / padded) if limits.ceiling else UNLIMITED
    # An automatic budget that the system prompt and tools nearly fill would mean a cut on every turn.
    budget = min(ceiling, max(int(limits.max_prompt_tokens.tokens / padded), 2 * fixed))
    nominal = int(limits.max_prompt_tokens.tokens / limits.profile.token_ratio)
    return Room(int(limits.delta_star.tokens / padded), budget, ceiling, padded, margin, nominal)
