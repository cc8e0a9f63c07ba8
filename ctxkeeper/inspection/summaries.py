"""Whole replays, for a terminal."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from ctxkeeper.display.terminal import literal, plain_table
from ctxkeeper.display.words import counted, percent
from ctxkeeper.inspection.comparison import Outcome
from ctxkeeper.inspection.findings import Findings
from ctxkeeper.inspection.report_view import distance_text, facts_view
from ctxkeeper.inspection.totals import Side, Totals
from ctxkeeper.inspection.wire import is_within

PROGRESS_SECONDS = 5
MAX_NOTES = 4

_MEASURES: dict[str, Callable[[Side], str]] = {
    "Cuts": lambda side: f"{side.cuts:,}",
    "Largest prompt": lambda side: f"{side.largest_prompt:,}",
    "Read from the cache": lambda side: percent(side.charge.cache_share),
    "Input cost": lambda side: str(side.charge),
}


def findings_view(findings: Findings, sought: Sequence[str] = ()) -> RenderableType:
    totals, report = findings.totals, findings.last.report
    table = plain_table("Over all requests", "Without ctxkeeper", "With", numbers=(1, 2))
    table.add_row("Facts within Δ*", percent(totals.untouched.reach), percent(totals.kept.reach))
    _add_measures(table, [totals])
    near = f"{sum(fact.in_reach for fact in report.facts):,} of {len(report.facts):,} within Δ*"
    sections: list[Sequence[RenderableType]] = [
        [literal(findings.title, "bold"), *map(literal, findings.description())],
        [table, Text(totals.cost_basis(), "dim")],
        [_insertions(totals)],
        [Text(f"Facts at turn {report.turn}: {near}", "bold")] * bool(report.facts) + [facts_view(report)],
        [_sightings(findings, sought)] if sought else [],
        [literal(caveat, "yellow") for caveat in findings.caveats()],
    ]
    return _spaced(sections)


def comparison_view(outcomes: Sequence[Outcome], conversations: int) -> RenderableType:
    first = outcomes[0]
    names = [outcome.name for outcome in outcomes]
    table = plain_table("", "No ctxkeeper", *names, numbers=range(1, len(names) + 2))
    table.add_row("Δ*", "", *(_span(outcome.delta_stars) for outcome in outcomes))
    table.add_row("Facts within Δ*", "", *(percent(outcome.totals.kept.reach) for outcome in outcomes))
    # Which facts are tracked, and how far Δ* reaches, depend on the config; so does this baseline.
    table.add_row(
        "  without ctxkeeper", "", *(percent(outcome.totals.untouched.reach) for outcome in outcomes)
    )
    _add_measures(table, [outcome.totals for outcome in outcomes])
    models = ", ".join(first.models) if len(first.models) <= 3 else f"{len(first.models)} models"
    heading = f"{counted(conversations, 'conversation')} and {counted(first.totals.requests, 'request')}"
    notes = list(dict.fromkeys(note for outcome in outcomes for note in outcome.notes))
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"--json has {counted(len(notes) - MAX_NOTES, 'more note')}."]
    remarks = [f"{outcome.name}: {line}" for outcome in outcomes for line in outcome.totals.remark_lines()]
    return _spaced(
        [
            [literal(f"{heading}, for {models}.", "bold")],
            [table, Text(first.totals.cost_basis(), "dim")],
            [literal(line, "yellow") for line in [*notes, *remarks]],
            [
                Text.assemble(
                    ("PASS ", "green") if verdict.met else ("FAIL ", "bold red"),
                    literal(f"{outcome.name}: {verdict.expectation} ({verdict.detail})"),
                )
                for outcome in outcomes
                for verdict in outcome.verdicts
            ],
        ]
    )


@contextmanager
def progress(requests: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each request. Shows a bar, or in a CI log a line every few seconds."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, shown = bar.add_task("Replaying", total=requests), time.monotonic()

        def advance() -> None:
            nonlocal shown
            bar.advance(task)
            if bar.disable and time.monotonic() - shown >= PROGRESS_SECONDS:
                shown = time.monotonic()
                print(f"Replayed {bar.tasks[0].completed:,.0f} of {requests:,} requests", file=sys.stderr)

        # The output sums up the warnings, which Python would otherwise print for every request.
        log, silence = logging.getLogger("ctxkeeper"), logging.NullHandler()
        log.addHandler(silence)
        try:
            yield advance
        finally:
            log.removeHandler(silence)


def _add_measures(table: Table, columns: Sequence[Totals]) -> None:
    sides = [columns[0].untouched, *(totals.kept for totals in columns)]
    for label, measure in _MEASURES.items():
        table.add_row(label, *map(measure, sides))
    table.add_row("  as a ratio", "1.00", *(f"{totals.cost_ratio:.2f}" for totals in columns))


def _insertions(totals: Totals) -> RenderableType:
    if not totals.insertions:
        return Text(
            "ctxkeeper would have inserted nothing. If your model forgets sooner, lower --delta-star."
        )
    table = plain_table("Policy", "Insertions", "Tokens", numbers=(1, 2))
    for policy, times in totals.insertions.most_common():
        table.add_row(literal(policy), f"{times:,}", f"{totals.inserted_tokens[policy]:,}")
    return table


def _sightings(findings: Findings, sought: Sequence[str]) -> Table:
    report = findings.last.report
    table = plain_table(f"Your text at turn {report.turn}", "Without", "With", numbers=(1, 2))
    for text, *distances in map(findings.sighting, sought):
        table.add_row(
            literal(text), *(distance_text(far, is_within(far, report.delta_star)) for far in distances)
        )
    return table


def _span(sizes: Sequence[int]) -> str:
    return " to ".join(dict.fromkeys(f"{size:,}" for size in (sizes[0], sizes[-1])))


def _spaced(sections: Sequence[Sequence[RenderableType]]) -> Group:
    return Group(*[line for section in sections if section for line in ("", *section)][1:])
