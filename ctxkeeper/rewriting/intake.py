"""Takes a request in: resolves its limits, finds its branch, and brings what we know of that up to date."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

from pydantic_core import to_json

from ctxkeeper.config import Config
from ctxkeeper.config.limits import Limits, resolve
from ctxkeeper.facts import Fact
from ctxkeeper.faults import Faults
from ctxkeeper.formats import format_of
from ctxkeeper.formats.meter import Meter
from ctxkeeper.history import seen
from ctxkeeper.history.branch import Branch, Scope
from ctxkeeper.history.branches import Branches
from ctxkeeper.history.conversations import Conversation, Conversations
from ctxkeeper.history.journal import Journal
from ctxkeeper.history.reader import Items, Reader
from ctxkeeper.lazy import cached_property
from ctxkeeper.policies.base import Policy
from ctxkeeper.prepared import Call
from ctxkeeper.prompt.budget import Room
from ctxkeeper.prompt.view import Turn
from ctxkeeper.providers import tokens
from ctxkeeper.providers.correction import Correction
from ctxkeeper.providers.models import profile
from ctxkeeper.store.base import Store
from ctxkeeper.text import digest
from ctxkeeper.transcript import Transcript

if TYPE_CHECKING:
    from ctxkeeper.retrieval.index import Retriever

UNLIMITED = 10**12


@dataclass(frozen=True, slots=True)
class Work:
    """One call, open on its locked branch."""

    call: Call
    conversation: Conversation
    branch: Branch
    items: Items
    limits: Limits
    correction: Correction
    journal: Journal
    faults: Faults
    turn: Turn

    @property
    def shift(self) -> int:
        """From a position in the transcript to an index in the request."""
        return self.items.opening - self.turn.offset

    @property
    def is_bounded(self) -> bool:
        """False where the provider keeps the history within bounds, until it refuses a request after all."""
        call = self.call
        return bool(call.refusal) or not (
            call.format.provider_compacts(call.request) or self.turn.transcript.compactions
        )


class Intake:
    def __init__(self, config: Config, store: Store, extra_policies: Sequence[Policy]) -> None:
        self._journal_kind = f"rewrite:{_fingerprint(config, extra_policies)}"
        self._config = config
        self._branches = Branches()
        self._reader = cache(lambda api, meter: Reader(format_of(api), meter))
        self.conversations = Conversations(store, self._branches)
        self.correction = lru_cache(maxsize=1_024)(
            lambda endpoint, model: Correction(profile(model), endpoint)
        )

    def limits(self, call: Call) -> Limits:
        correction = self.correction(call.endpoint, call.model)
        guessed = min(filter(None, [correction.guessed_window, call.window]), default=None)
        limits = resolve(self._config, call.model, call.reply_tokens, correction.window, guessed)
        if correction.binds_reasoning:
            return replace(limits, profile=replace(limits.profile, binds_reasoning=True))
        return limits

    @contextmanager
    def opened(self, call: Call, *, indexed: bool = False) -> Iterator[Work | None]:
        """None if the request holds no input. `indexed` waits until all of the history can be searched."""
        limits, faults = self.limits(call), Faults()
        known = limits.profile
        reader = self._reader(call.api, Meter(tokens.counter(known.encoding), known.images))
        items = Items(reader, call.format.items(call.request))
        opening, held = reader.opening(call.request, items, known)
        conversation = self.conversations.open(
            call.conversation, call.facts, faults, save=not call.is_preview, create=indexed
        )
        shelf = conversation.shelf if conversation.name else None

        def restore(branch: Branch) -> None:
            if shelf:
                faults.attempt("store", partial(seen.restore, shelf, items, branch))

        with self._branches.checkout(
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
            journal = Journal(branch.nodes, branch.layouts, conversation.shelf, self._journal_kind, faults)
            correction = self.correction(call.endpoint, call.model)
            if not correction.learned and (last := journal.newest(anchor, lambda rewrite: True)):
                correction.inherit(last.rewrite.scale)
            room = _room(
                limits,
                correction.scale,
                reader.meter.counter.margin,
                opening.tokens + _task_tokens(transcript, anchor),
            )
            self._capture(call, conversation, branch, faults)
            self._index(conversation, branch, room, faults, wait=indexed)
            follows_tools = transcript.messages[anchor].role == "tool"
            turn = Turn(
                transcript=transcript,
                anchor=anchor,
                offset=branch.offset,
                opening=opening,
                room=room,
                profile=known,
                quoter=branch.quoter,
                pins=conversation.pins,
                pinned=conversation.pins.current(self._config.facts),
                captured=branch.captured.facts,
                index=branch.index,
                takes_insertion=transcript.takes_insertion(anchor)
                and (known.user_after_tool or not follows_tools),
            )
            yield Work(call, conversation, branch, items, limits, correction, journal, faults, turn)

    def captured(self, name: str) -> Sequence[Fact]:
        """The facts captured from a named conversation's latest request, on this worker or another."""
        shelf = self.conversations.open(name, None, Faults(), save=False).shelf
        # A one-shot request under the same name, such as for a title, is not the conversation.
        latest = max(
            reversed(self._branches.of(name)), key=lambda branch: len(branch.items) > 1, default=None
        )
        if latest and not (shelf and shelf.store.durable):
            return latest.captured.facts
        if not (stored := shelf and seen.stored_history(shelf)):
            return ()
        api, history = stored
        request = {"model": latest.model if latest else "", format_of(api).history_key: history}
        with self.opened(Call(request, api, name, is_preview=True)) as work:
            return work.turn.captured if work else ()

    def _capture(self, call: Call, conversation: Conversation, branch: Branch, faults: Faults) -> None:
        state = self._config.policies.state_block
        if state and state.capture:
            branch.captured.update()
        if state and state.extractor and conversation.shelf:
            extract = partial(
                branch.captured.extract, call.ask, conversation.shelf, state.extractor, call.model
            )
            faults.attempt("extractor", extract)

    def _index(
        self, conversation: Conversation, branch: Branch, room: Room, faults: Faults, *, wait: bool
    ) -> None:
        transcript, shelf = branch.transcript, conversation.shelf
        has_reply = any(message.role == "assistant" for message in transcript.messages)
        is_wanted = wait or (has_reply and transcript.tokens > room.delta_star // 2)
        if not branch.index and is_wanted and self._retriever:
            branch.index = self._retriever.index(transcript, shelf if shelf and shelf.store.durable else None)
        if branch.index:
            faults.attempt("index", partial(branch.index.update, wait=wait))

    @cached_property
    def _retriever(self) -> "Retriever | None":
        if not (settings := self._config.policies.retrieval):
            return None
        from ctxkeeper.retrieval.index import Retriever  # numpy and FAISS, which short chats never need

        return Retriever(settings)


def _fingerprint(config: Config, extra_policies: Sequence[Policy]) -> str:
    """Rewrites made under other settings are not replayed. Defaults are left out, as releases add to them."""
    settings = [
        config.model_dump(exclude={"store", "facts"}, exclude_defaults=True),
        *((policy.name, policy) for policy in extra_policies),
    ]
    described = to_json(settings, fallback=lambda value: getattr(value, "__qualname__", type(value).__name__))
    return digest(described).hex()[:16]


def _task_tokens(transcript: Transcript, anchor: int) -> int:
    """In a tool loop, the size of the task, which every cut keeps."""
    task = transcript.requests[-1] if transcript.requests else anchor
    return transcript.messages[task].tokens if task < anchor else 0


def _room(limits: Limits, scale: float, margin: float, fixed: int) -> Room:
    """`fixed` is what no cut can remove."""
    padded = scale * (1 + margin)
    refused_above, ceiling = (
        int(limit.tokens / padded) if limit else UNLIMITED for limit in (limits.ceiling, limits.aim)
    )
    # An automatic budget that the system prompt and tools nearly fill would mean a cut on every turn.
    budget = min(ceiling, max(int(limits.max_prompt_tokens.tokens / padded), 2 * fixed))
    nominal = int(limits.max_prompt_tokens.tokens / limits.profile.token_ratio)
    return Room(
        max(1, int(limits.delta_star.tokens / padded)),
        budget,
        ceiling,
        refused_above,
        padded,
        margin,
        nominal,
    )
