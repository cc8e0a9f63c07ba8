"""A line chart in SVG, for a page."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ctxkeeper.display.pages import Html, tag

Point = tuple[float, float]

Span = tuple[float, float, float]  # x, low, high


def short_number(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "K")):
        if abs(value) >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


@dataclass(frozen=True)
class Series:
    label: str  # empty keeps it out of the legend
    points: Sequence[Point]
    colour: int = 0  # 0 to 5
    line: bool = True
    dots: bool = False
    band: Sequence[Span] = ()
    whiskers: Sequence[Span] = ()


@dataclass(frozen=True)
class Axis:
    label: str = ""
    limits: tuple[float, float] | None = None  # default: the data's range, from zero unless logarithmic
    log: bool = False
    format: Callable[[float], str] = short_number


class _Scale:
    """Maps an axis onto the pixels from `start` to `end`."""

    def __init__(self, axis: Axis, values: Sequence[float], start: float, end: float) -> None:
        low, high = axis.limits or (min(values, default=1) if axis.log else 0, max(values, default=1))
        self.low, self.high = low, high if high > low else low + 1
        self.log, self.start, self.end = axis.log, start, end

    def __call__(self, value: float) -> float:
        warp = math.log if self.log else float
        share = (warp(max(value, self.low)) - warp(self.low)) / (warp(self.high) - warp(self.low))
        return round(self.start + min(share, 1) * (self.end - self.start), 1)

    def ticks(self, most: int) -> list[float]:
        round_numbers = [digit * 10.0**power for power in range(-4, 12) for digit in (1, 2, 5)]
        if self.log:
            inside = [number for number in round_numbers if self.low <= number <= self.high]
            return inside[:: len(inside) // (most + 1) + 1]
        step = next(number for number in round_numbers if number * most >= self.high - self.low)
        return [n * step for n in range(math.ceil(self.low / step), int(self.high / step + 1e-9) + 1)]


def line_chart(
    series: Sequence[Series],
    x: Axis,
    y: Axis,
    *,
    x_marks: Sequence[tuple[float, str]] = (),
    y_marks: Sequence[tuple[float, str]] = (),
    size: tuple[int, int] = (960, 320),
) -> Html:
    """A chart with its legend. Marks are labelled, dashed lines at a value of that axis."""
    width, height = size
    left, right, top, bottom = 48, width - 16, 26 if y.label else 10, height - (42 if x.label else 24)
    points = [point for one in series for point in one.points]
    to_x = _Scale(x, [p[0] for p in points] + [mark[0] for mark in x_marks], left, right)
    to_y = _Scale(y, [p[1] for p in points] + [mark[0] for mark in y_marks], bottom, top)
    parts = [
        tag("text", y.label, x=0, y=12),
        tag("text", x.label, x=(left + right) / 2, y=height - 4, text_anchor="middle"),
    ]
    for tick in to_y.ticks(5):
        parts.append(tag("path", d=f"M{left} {to_y(tick)}H{right}", stroke="var(--rule)"))
        parts.append(tag("text", y.format(tick), x=left - 8, y=to_y(tick) + 4, text_anchor="end"))
    for tick in to_x.ticks(width // 70):
        parts.append(tag("path", d=f"M{to_x(tick)} {bottom}v4", stroke="var(--muted)"))
        parts.append(tag("text", x.format(tick), x=to_x(tick), y=bottom + 18, text_anchor="middle"))
    for one in series:
        parts += _draw(one, to_x, to_y)
    dashed = {"stroke": "var(--muted)", "stroke_dasharray": "4 4"}
    for value, label in x_marks:
        parts.append(tag("path", d=f"M{to_x(value)} {top}V{bottom}", **dashed))
        parts.append(tag("text", label, x=to_x(value), y=top - 6, text_anchor="middle"))
    for value, label in y_marks:
        parts.append(tag("path", d=f"M{left} {to_y(value)}H{right}", **dashed))
        parts.append(tag("text", label, x=right, y=to_y(value) - 5, text_anchor="end"))
    legend = [
        tag("span", tag("i", style=f"background: var(--c{one.colour})"), one.label)
        for one in series
        if one.label
    ]
    drawing = tag("svg", *parts, viewBox=f"0 0 {width} {height}", role="img", aria_label=y.label or None)
    return tag("figure", drawing, tag("figcaption", *legend) if legend else None)


def _draw(series: Series, to_x: _Scale, to_y: _Scale) -> list[Html]:
    def path(points: Iterable[Point]) -> str:
        return " ".join(f"{to_x(x)},{to_y(y)}" for x, y in points)

    colour = f"var(--c{series.colour})"
    parts = [
        tag("path", d=f"M{to_x(x)} {to_y(low)}V{to_y(high)}", stroke=colour, opacity=0.55, stroke_width=1.5)
        for x, low, high in series.whiskers
    ]
    if series.band:
        outline = [(x, low) for x, low, _ in series.band] + [(x, high) for x, _, high in series.band][::-1]
        parts.append(tag("polygon", points=path(outline), fill=colour, opacity=0.16))
    if series.line:
        parts.append(tag("polyline", points=path(series.points), fill="none", stroke=colour, stroke_width=2))
    if series.dots:
        parts += [tag("circle", cx=to_x(x), cy=to_y(y), r=3.5, fill=colour) for x, y in series.points]
    return parts
