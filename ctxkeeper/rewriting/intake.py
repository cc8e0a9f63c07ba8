"""Takes a request in: resolves its limits, finds its branch, and brings what we know of that up to date."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from pydantic_core import to_json

from ctxkeeper.config import Config
from ctxkeeper.faults import Faults
from ctxkeeper.formats import format_of
from ctxkeeper.formats.meter import Meter
from ctxkeeper.history.conversations import Conversations
from ctxkeeper.history.journal import Journal
from ctxkeeper.history.reader import Items, Reader
from ctxkeeper.policies.base import Policy
from ctxkeeper.prepared import Call
from ctxkeeper.prompt.turn import Turn
from ctxkeeper.rewriting.sizing import Sizing, room_for
from ctxkeeper.rewriting.study import Study
from ctxkeeper.rewriting.work import Work
from ctxkeeper.text import digest
from ctxkeeper.transcript import Transcript


class Intake:
    def __init__(
        self, config: Config, conversations: Conversations, sizing: Sizing, extra_policies: Sequence[Policy]
    ) -> None:
        self._config = config
        self._conversations = conversations
        self._sizing = sizing
        self._journal_kind = f"rewrite:{_fingerprint(config, extra_policies)}"
        self._reader = cache(lambda api, meter: Reader(format_of(api), meter))
        self._study = Study(config.policies)

    @contextmanager
    def opened(self, call: Call, *, indexed: bool = False) -> Iterator[Work | None]:
        """None if the request holds no input. `indexed` waits until all of the history can be searched."""
        limits, faults = self._sizing.limits(call), Faults()
        reader = self._reader(call.api, Meter.of(limits.profile))
        items = Items(reader, call.format.items(call.request))
        opening, held = reader.opening(call.request, items, limits.profile)
        conversation = self._conversations.open(
            call.conversation, call.facts, faults, save=not call.is_preview, create=indexed
        )
        with self._conversations.branch(conversation, items, faults) as branch:
            branch.held, branch.model = held, call.model
            anchor = branch.transcript.newest_input()
            if anchor is None or anchor < branch.offset:
                yield None
                return
            if not call.is_preview:
                conversation.save_messages(branch, faults)
            journal = Journal(branch.nodes, branch.layouts, conversation.shelf, self._journal_kind, faults)
            correction = self._sizing.correction(call)
            if not correction.learned and (last := journal.newest(anchor, lambda rewrite: True)):
                correction.inherit(last.rewrite.scale)
            fixed = opening.tokens + _task_tokens(branch.transcript, anchor)
            room = room_for(limits, correction.scale, reader.meter.counter.margin, fixed)
            self._study.index(conversation, branch, anchor, room.delta_star, faults, wait=indexed)
            self._study.capture(call, conversation, branch, faults)
            turn = Turn(
                transcript=branch.transcript,
                anchor=anchor,
                offset=branch.offset,
                opening=opening,
                room=room,
                profile=limits.profile,
                quoter=branch.quoter,
                pins=conversation.pins,
                pinned=conversation.pins.current(self._config.facts),
                captured=branch.captured.facts,
                index=branch.index,
            )
            yield Work(call, conversation, branch, items, limits, correction, journal, faults, turn)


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
