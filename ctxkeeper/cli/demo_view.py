"""Runs the demo's conversation through the real engine, and shows what it measured."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ctxkeeper.cli import demo_story
from ctxkeeper.config.loading import load_config
from ctxkeeper.display.terminal import literal, plain_table
from ctxkeeper.inspection.recording import Recording
from ctxkeeper.inspection.replay import Replay, Step
from ctxkeeper.inspection.report_view import distance_text
from ctxkeeper.inspection.totals import Totals
from ctxkeeper.inspection.wire import is_within

_SETTINGS = {
    "delta_star": "3k",
    "max_prompt_tokens": "16k",
    "facts": demo_story.PINNED,
    "policies": {"retrieval": {"embedder": "none"}},  # so that nothing is downloaded
}
_STRIP = 48  # characters for the whole conversation


def show_demo(config: Path | None, model: str) -> None:
    console = Console(highlight=False)
    console.width = min(console.width, 100)
    recording = Recording.of("the demo", demo_story.messages(), "messages", system=demo_story.SYSTEM)
    with console.status("Replaying the conversation"):
        replay = Replay(recording, load_config(config or _SETTINGS), model)
        steps = list(replay)
    for part in (_introduction, _facts, _last_request, _costs):
        console.print(Group(*part(replay, steps)))
        console.line()
    console.print(
        "Try it on a model:   ctxkeeper chat\nAdd it to your app:  client = ctxkeeper.wrap(client)",
        style="cyan",
    )


def _introduction(replay: Replay, steps: Sequence[Step]) -> Iterator[RenderableType]:
    report = steps[-1].report
    yield Text(
        f"ctxkeeper demo: planning a long walk, in {len(steps)} turns and {report.tokens_in:,} tokens", "bold"
    )
    yield Text(
        "A model uses distant text less reliably than near text. A fact's distance is the number of tokens "
        f"from its newest copy to the end of the request. Here we trust Δ* = {report.delta_star:,}. "
        "The chat is scripted and no model is called: every figure is measured on the requests."
    )


def _facts(replay: Replay, steps: Sequence[Step]) -> Iterator[RenderableType]:
    yield _heading("Where each fact is")
    delta_star = steps[-1].report.delta_star
    statuses = [{fact.key: fact for fact in step.report.facts} for step in steps]
    for fact in (fact for fact in steps[-1].report.facts if fact.kind != "system"):
        origin = f"turn {fact.turn}" if fact.turn else "the app"
        yield Text.assemble(literal(fact.text), (f"  ({fact.kind}, from {origin})", "dim"))
        rows = Table.grid(padding=(0, 1))
        for side, label in (("before", "without"), ("after", "with")):
            reach = [
                is_within(getattr(turn[fact.key], side), delta_star) if fact.key in turn else None
                for turn in statuses
            ]
            rows.add_row(f"{label:>9}", _strip(reach), distance_text(getattr(fact, side), bool(reach[-1])))
        yield rows
    yield Text(f"{'':10}{'turn 1':<{_STRIP - 3}}{len(steps):>3} last distance", "dim")
    yield Text.assemble(
        " " * 10, ("━", "green"), (" within Δ*   ", "dim"), ("·", "red"), (" beyond it", "dim")
    )


def _strip(reach: Sequence[bool | None]) -> Text:
    """A cell stands for a few turns, and is solid only if the fact was in reach on all of them."""
    strip = Text()
    for cell in range(_STRIP):
        turns = reach[cell * len(reach) // _STRIP : (cell + 1) * len(reach) // _STRIP]
        strip.append(*(("·", "red") if False in turns else ("━", "green") if True in turns else (" ", "")))
    return strip


def _last_request(replay: Replay, steps: Sequence[Step]) -> Iterator[RenderableType]:
    last = steps[-1]
    without, kept = (
        distance_text(distance, is_within(distance, last.report.delta_star))
        for distance in (
            replay.wire.distance(request, demo_story.DETAIL) for request in (last.request, last.sent)
        )
    )
    yield _heading("A detail that nobody pinned")
    yield Text(f'The last turn asks, "{demo_story.LAST_QUESTION}"')
    yield Text.assemble("The answer's distance: ", without, " without, ", kept, " with.")
    for edit in last.report.edits:
        if lines := [line for line in edit.text.splitlines() if demo_story.DETAIL in line]:
            yield Text(
                f"The {edit.policy} policy quoted {edit.tokens:,} tokens of earlier turns, among them:"
            )
            yield Padding(literal("\n".join(lines), "dim"), (0, 0, 0, 2), expand=False)


def _costs(replay: Replay, steps: Sequence[Step]) -> Iterator[RenderableType]:
    totals = Totals()
    for step in steps:
        totals.add(step)
    sides = totals.untouched, totals.kept
    table = plain_table(f"All {len(steps)} requests", "without", "with", numbers=(1, 2))
    table.add_row("Facts within Δ*", *(f"{side.reach or 0:.0%}" for side in sides))
    table.add_row("Largest request, in tokens", *(f"{side.largest_prompt:,}" for side in sides))
    table.add_row("Input tokens", *(f"{side.charge.tokens:,}" for side in sides))
    table.add_row("Read from the prompt cache", *(f"{side.charge.cache_share:.0%}" for side in sides))
    table.add_row("Cuts, which restart the cache", *(str(side.cuts) for side in sides))
    table.add_row("Input cost", *(str(side.charge) for side in sides))
    yield _heading("What it costs")
    yield table
    yield literal(
        f"{totals.cost_ratio:.2f}× the cost, for {replay.model} with a warm cache and a budget of "
        f"{steps[-1].report.max_prompt_tokens:,} tokens.",
        "dim",
    )


def _heading(title: str) -> Text:
    return Text(title, "bold underline")
