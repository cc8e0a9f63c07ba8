"""The parts of the state block that restate what the model was asked to do: its system prompt and its task."""

import re
from collections.abc import Sequence
from typing import ClassVar, Literal

from ctxkeeper.facts import Fact
from ctxkeeper.policies.base import Policy
from ctxkeeper.prompt import budget
from ctxkeeper.prompt.blocks import Block
from ctxkeeper.prompt.view import View
from ctxkeeper.transcript import Span

SystemPromptPlace = Literal["auto", "user", "never"]

_MARKED = re.compile(r"<restate>(.{1,20000}?)</restate>", re.DOTALL | re.IGNORECASE)
_TELLING_WORDS = 8  # "continue" says nothing without the request before it
_MAX_TASK_MESSAGES = 3


class SystemPrompt(Policy):
    """Restates a short system prompt, or the parts of a long one between `<restate>` tags."""

    name: ClassVar[str] = "state_block"

    place: SystemPromptPlace

    def claim(self, view: View) -> int:
        return int(view.delta_star * budget.SYSTEM_PROMPT_SHARE)

    def tracks(self, view: View) -> Sequence[Fact]:
        prompt = view.turn.opening.text
        if not prompt or not (self.place == "user" or self._in_system_message(view)):
            return ()
        if marked := [text.strip() for text in _MARKED.findall(prompt) if text.strip()]:
            return [
                Fact(f"<system prompt {number}>", text, "system") for number, text in enumerate(marked, 1)
            ]
        whole = Fact("<system prompt>", prompt.strip(), "system")
        is_short = view.count(prompt) + view.frame_tokens("system") < self.claim(view)
        return [whole] if is_short and whole.text else ()

    def propose(self, view: View, room: int) -> Sequence[Block]:
        room -= view.frame_tokens("system")
        lines = []
        for fact in self.tracks(view):
            if not view.holds(fact) and (line := view.state(fact)).tokens <= room:
                lines.append(line)
                room -= line.tokens
        place: Literal["system"] | None = "system" if self._in_system_message(view) else None
        return [view.block("system", lines, "the system prompt was beyond Δ*", place=place)] if lines else ()

    def may_have_acted(self, view: View, end: int) -> bool:
        return view.turn.opening.tokens + view.transcript.starts[end] > view.delta_star and bool(
            self.tracks(view)
        )

    def _in_system_message(self, view: View) -> bool:
        return self.place != "never" and view.turn.profile.later_system_messages


class Task(Policy):
    """Restates the user's newest request in the middle of a tool loop."""

    name: ClassVar[str] = "state_block"

    def claim(self, view: View) -> int:
        return int(view.delta_star * budget.TASK_SHARE)

    def tracks(self, view: View) -> Sequence[Fact]:
        transcript, anchor = view.transcript, view.turn.anchor
        if transcript.requests[-1:] == [anchor]:
            return ()
        spans: list[Span] = []
        for position in reversed(transcript.requests[-_MAX_TASK_MESSAGES:]):
            spans += reversed(list(transcript.spans(position)))
            if (
                sum(len(transcript.text(span).split(maxsplit=_TELLING_WORDS)) for span in spans)
                >= _TELLING_WORDS
            ):
                break
        # What the user has added beside tool results since then matters too, though it may be a harness's reminder.
        added = [at for at in transcript.spoken[-1:] if at > max(transcript.requests[-1:], default=-1)]
        spans += (span for position in added for span in transcript.spans(position))
        return [
            Fact(
                f"<task {number}>" if number > 1 else "<task>",
                transcript.text(span),
                "task",
                span,
                transcript.turns[span.message],
            )
            for number, span in enumerate(spans, 1)
        ]

    def propose(self, view: View, room: int) -> Sequence[Block]:
        room -= view.frame_tokens("task")
        lines = []
        for fact in self.tracks(view):
            assert fact.span
            line = view.excerpt(fact.span, room)
            if line and line.span:
                room -= line.tokens
                # A shortened task counts as held for as long as its first words are near.
                if not view.is_near(line.span._replace(end=min(line.span.end, line.span.start + 1))):
                    lines.append(line)
        return (
            [view.block("task", sorted(lines, key=lambda line: line.span or ()), "the task was beyond Δ*")]
            if lines
            else ()
        )

    def may_have_acted(self, view: View, end: int) -> bool:
        return view.transcript.starts[end] > view.delta_star
