"""One report, for a terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from ctxkeeper.display.terminal import literal, plain_table
from ctxkeeper.inspection.wire import is_within
from ctxkeeper.report import Edit, FactStatus, Report
from ctxkeeper.text import shorten

MAX_FACT_ROWS = 25


def report_view(report: Report, *, inserted_text: bool = True) -> RenderableType:
    """What was done to one request, and where each fact stands in it."""
    lines: list[RenderableType] = [
        Text(
            f"Turn {report.turn}: {report.tokens_in:,} tokens in, {report.tokens_out:,} sent. "
            f"Δ* is {report.delta_star:,} and the budget {report.max_prompt_tokens:,}.",
            "bold",
        )
    ]
    if report.report_only:
        lines.append(Text("report_only is on: the request left as it came, without the changes below."))
    if report.cut:
        lines.append(literal(f"Cut: {report.cut}"))
    for edit in report.edits:
        lines.append(_edit_line(edit))
        if edit.text and inserted_text:
            lines.append(Padding(literal(edit.text, "dim"), (0, 0, 0, 4), expand=False))
    if not report.edits:
        lines.append(Text("Nothing new was added or removed."))
    lines += [literal(note, "dim") for note in report.notes]
    lines += [literal(fault, "yellow") for fault in report.degraded]
    return Group(*lines, "", facts_view(report))


def facts_view(report: Report, most: int = MAX_FACT_ROWS) -> RenderableType:
    """Each fact's distance without ctxkeeper and with it."""
    if not report.facts:
        return Text("No facts are tracked: none is pinned, and no standing statement was recognised.")
    shown = _most_telling(report.facts, most)
    reasons = list(dict.fromkeys(fact.why_not for fact in shown if fact.why_not))
    table = plain_table("Turn", "Kind", "Fact", "Without", "With", numbers=(0, 3, 4))
    for fact in shown:
        after = distance_text(fact.after, fact.in_reach)
        table.add_row(
            str(fact.turn or ""),
            fact.kind,
            literal(shorten(f"{fact.key}: {fact.text}" if fact.kind == "pinned" else fact.text, 110)),
            distance_text(fact.before, is_within(fact.before, report.delta_star)),
            Text.assemble((f"({reasons.index(fact.why_not) + 1}) ", "dim"), after) if fact.why_not else after,
        )
    for index in (0, 1, 3, 4):
        table.columns[index].no_wrap = True
    footnotes = [f"({number}) {reason}" for number, reason in enumerate(reasons, 1)]
    if len(shown) < len(report.facts):
        footnotes.append(f"{len(report.facts) - len(shown):,} more facts are not shown.")
    key = f"Distances are tokens from the end of the request; ✓ is within Δ* ({report.delta_star:,})."
    return Group(table, *(literal(line, "dim") for line in [key, *footnotes]))


def distance_text(distance: int | None, is_near: bool) -> Text:
    figure = "absent" if distance is None else f"{distance:,}"
    return Text(f"{figure} ✓", "green") if is_near else Text(f"{figure} ✗", "red")


def _edit_line(edit: Edit) -> Text:
    size = f" {edit.tokens:+,} tokens" if edit.tokens else ""
    return Text.assemble(literal(edit.policy, "cyan"), f" {edit.action}{size}: ", literal(edit.reason))


def _most_telling(facts: Sequence[FactStatus], most: int) -> list[FactStatus]:
    """The app's facts, then those in reach, then the newest; in their own order."""
    ranked = sorted(facts, key=lambda fact: (fact.turn is not None, not fact.in_reach, -(fact.turn or 0)))
    chosen = set(ranked[:most])
    return [fact for fact in facts if fact in chosen]
