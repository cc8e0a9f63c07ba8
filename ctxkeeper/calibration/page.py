"""The findings as one self-contained HTML page."""

import math
import statistics
from collections.abc import Iterable, Sequence

from ctxkeeper.calibration.cost import dollars
from ctxkeeper.calibration.findings import EFFECTS, Findings, Score, grouped, passes, swept
from ctxkeeper.calibration.results import UNTOUCHED, WHOLE_CONFIG, Result
from ctxkeeper.display.charts import Axis, Series, line_chart
from ctxkeeper.display.pages import Html, figures, page, section, table, tag

_STYLE = """
.verdict { font-size: 17px } .warning { color: var(--c4); font-weight: 600 }
.pair, .tasks { display: grid; gap: 0 16px; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)) }
.pair section { margin: 0 } .pair, .tasks { row-gap: 16px }
.tasks { grid-template-columns: repeat(auto-fill, minmax(280px, 1fr)); margin-bottom: 12px }
.bar { position: relative; height: 14px; min-width: 160px; background: var(--page); border-radius: 3px }
.bar b { position: absolute; height: 100%; border-radius: 3px; background: var(--c0) }
.bar i { position: absolute; top: 6px; height: 2px; background: var(--ink) }
.heat table { table-layout: fixed } .heat th { text-align: center; padding: 6px 0 }
.heat td { padding: 2px; border: 0; text-align: center }
.heat td div { padding: 5px 0; border-radius: 4px; line-height: 1.2 } .heat small { display: block }
"""
_DEPTHS = 5


def _percent(share: float) -> str:
    return f"{share:.0%}"


_RECALL = Axis("Recall", (0, 1), format=_percent)


def render(findings: Findings) -> str:
    answers = swept(findings.results)
    full = [result for result in answers if result.context == findings.context]
    errors = f", {findings.errors:,} failed and not counted" if findings.errors else ""
    spent = f" Spent: {dollars(findings.cost)}." if findings.cost else ""
    asked = (
        f"{len(findings.results):,} questions{errors}; conversations of up to {findings.context:,} tokens."
    )
    cards = findings.headlines
    if whole := findings.gains.get(WHOLE_CONFIG):
        change = f"{whole.untouched.share:.0%} → {whole.score.share:.0%}"
        cards.append(("Distant facts recalled", change, "bare client → calibrated config"))
    return page(
        f"Recall by distance: {findings.model}",
        tag("p", asked + spent, class_="muted"),
        tag("p", f"Incomplete. {findings.stopped}", class_="warning") if findings.stopped else None,
        tag("p", findings.verdict, class_="verdict"),
        figures(*cards),
        _by_distance(findings, full) if full else None,
        tag("div", _by_length(answers), _heat_map(answers), class_="pair") if full else None,
        _gains(findings) if findings.gains else None,
        _tasks(findings, full),
        _explanations(findings) if findings.fit.probabilities else None,
        None if findings.stopped else _config(findings),
        style=_STYLE,
    )


def _measured(label: str, groups: Iterable[Sequence[Result]], x: str, *, line: bool) -> Series:
    """A dot and its interval for each group, at the typical value of the field `x`."""
    scored = sorted(
        (statistics.geometric_mean(getattr(result, x) for result in group), Score.of(group))
        for group in groups
    )
    points = [(at, score.share) for at, score in scored]
    return Series(label, points, line=line, dots=True, whiskers=[(at, *s.interval) for at, s in scored])


def _in_bins(results: Sequence[Result], most: int, fewest_each: int) -> list[Sequence[Result]]:
    ordered = sorted(results, key=lambda result: result.distance)
    bins = max(1, min(most, len(ordered) // fewest_each))
    return [ordered[len(ordered) * n // bins : len(ordered) * (n + 1) // bins] for n in range(bins)]


def _distance_axis(label: str, full: Sequence[Result]) -> Axis:
    distances = [result.distance for result in full]
    return Axis(label, (min(distances) * 0.9, max(distances) * 1.05), log=True)


def _by_distance(findings: Findings, full: Sequence[Result]) -> Html:
    curve, knee = findings.fit.curve, findings.fit.delta_star.value
    fitted = Series(
        "Fitted curve, with its 99% band" if curve else "",
        [(distance, recall) for distance, recall, _, _ in curve],
        colour=1,
        band=[(distance, low, high) for distance, _, low, high in curve],
    )
    measured = _measured("Measured, with 95% intervals", _in_bins(full, 12, 8), "distance", line=False)
    return section(
        "Recall by distance, R(Δ)",
        f"Every conversation here has {findings.context:,} tokens. Only the fact's distance from the end varies.",
        line_chart(
            [fitted, measured],
            _distance_axis("Distance from the end of the request, in tokens", full),
            _RECALL,
            x_marks=[(knee, "Δ*")] if knee else [],
        ),
    )


def _by_length(answers: Sequence[Result]) -> Html:
    near = [result for result in answers if result.experiment == "length"]
    by_length = grouped(near, lambda result: result.context)
    distances = [result.distance for result in near] or [0]
    lengths = Axis(
        "Length, in tokens", (min(by_length, default=1) * 0.8, max(by_length, default=1) * 1.2), log=True
    )
    return section(
        "Recall by length",
        f"The facts stay {min(distances):,} to {max(distances):,} tokens from the end while the conversation "
        "grows. A fall here is the effect of length alone.",
        line_chart(
            [_measured("", by_length.values(), "context", line=True)], lengths, _RECALL, size=(460, 270)
        ),
    )


def _heat_map(answers: Sequence[Result]) -> Html:
    def depth(result: Result) -> int:
        return min(_DEPTHS - 1, math.floor((1 - result.distance / result.length) * _DEPTHS))

    def cell(score: Score) -> object:
        if not score.asked:
            return "–"
        hue = f"color-mix(in oklab, var(--c0) {score.share:.0%}, var(--c1))"
        strength = 0.12 + 0.8 * abs(score.share - 0.5)
        shade = f"background: color-mix(in srgb, {hue} {strength:.0%}, var(--card))"
        return tag("div", tag("b", _percent(score.share)), tag("small", score), style=shade)

    cells = grouped(answers, lambda result: (result.context, depth(result)))
    rows = [
        [f"{length:,}", *(cell(Score.of(cells.get((length, fifth), ()))) for fifth in range(_DEPTHS))]
        for length in sorted({result.context for result in answers})
    ]
    return section(
        "Length by depth",
        "Recall in each fifth of a conversation, from its oldest text to its newest. Blue is good.",
        tag("div", table(["Length", "Start", "", "Middle", "", "End"], rows), class_="heat"),
    )


def _bar(share: float, interval: tuple[float, float] | None = None) -> Html:
    whisker = interval and tag("i", style=f"left: {interval[0]:.1%}; width: {interval[1] - interval[0]:.1%}")
    return tag("div", tag("b", style=f"width: {share:.1%}"), whisker, class_="bar")


def _gains(findings: Findings) -> Html:
    bare = Score.of(r for r in findings.results if r.experiment == "remedy" and r.arm == UNTOUCHED)
    rows = [(UNTOUCHED, bare, ""), *((arm, gain.score, str(gain)) for arm, gain in findings.gains.items())]
    return section(
        "What helps",
        "New facts, all in the older half of the conversation. A fresh copy repeats the right messages just "
        "before the question. Each policy runs alone, question_duplication with scope: prompt. Compaction "
        "alone only removes old text.",
        table(
            ["Request", "Recall", "", "Gain on the same questions (95% interval)"],
            ([arm, _bar(score.share, score.interval), score, gain] for arm, score, gain in rows),
        ),
    )


def _tasks(findings: Findings, full: Sequence[Result]) -> Html:
    controls = findings.controls
    charts = [
        tag(
            "div",
            tag("h3", task),
            tag("small", f"Short-context control: {controls[task]}", class_="muted"),
            line_chart(
                [_measured("", _in_bins(answers, 6, 4), "distance", line=True)],
                _distance_axis("", full),
                Axis("", (0, 1), format=_percent),
                size=(310, 160),
            ),
        )
        for task, answers in grouped(full, lambda result: result.task).items()
    ]
    failed = [[task, score] for task, score in controls.items() if not passes(score)]
    return section(
        "Each task",
        "Recall by distance at full length. A task that fails its short-context control is left out of the fit.",
        tag("div", *charts, class_="tasks"),
        table(["Left out", "Short-context control"], failed) if failed else None,
    )


def _explanations(findings: Findings) -> Html:
    ranked = sorted(findings.fit.probabilities.items(), key=lambda pair: -pair[1])
    return section(
        "Which explanation fits",
        f"How the {len(swept(findings.results)):,} answers on distance and length weigh five families of curves.",
        table(
            ["Explanation", "Probability", ""],
            ([EFFECTS[effect], _bar(chance), _percent(chance)] for effect, chance in ranked),
        ),
    )


def _config(findings: Findings) -> Html:
    return section(
        "The config",
        f"The effective length keeps {1 - findings.tolerance:.0%} of short-context recall. "
        f"Before measuring: {findings.prior.describe()}",
        tag("pre", findings.config_text),
    )
