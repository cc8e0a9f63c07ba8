"""The frame of the HTML page. The scripts in `assets` draw the rest from the timeline."""

import json
from importlib.resources import files

from ctxkeeper.display import pages
from ctxkeeper.display.pages import Html, section, tag
from ctxkeeper.display.words import percent
from ctxkeeper.inspection.findings import Findings
from ctxkeeper.inspection.timeline import Timeline
from ctxkeeper.text import well_formed


def render(findings: Findings, timeline: Timeline) -> str:
    report, totals = findings.last.report, findings.totals
    data = timeline.as_json() | {
        "deltaStar": report.delta_star,
        "budget": report.max_prompt_tokens,
        "inDollars": totals.kept.charge.dollars is not None,
    }
    # With no "<" in it, the data cannot end its element.
    embedded = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    document = pages.page(
        findings.title,
        tag("p", " ".join(findings.description()), class_="muted"),
        *(tag("p", caveat, class_="caveat") for caveat in findings.caveats()),
        _headline(findings),
        tag("noscript", tag("p", "The charts need JavaScript. The page loads nothing from the network.")),
        _controls(totals.requests),
        _facts(bool(data["facts"])),
        section(
            "The request",
            "Each bar is the whole prompt, from its first token to its last, on a scale of its own.",
            tag("figure", id="map"),
            tag("small", id="pointed"),
            tag("div", id="edits"),
        ),
        section("Size and cost", totals.cost_basis(), _size_and_cost()),
        tag("script", Html(embedded), type="application/json", id="data"),
        style=_asset("page.css"),
        script=_asset("charts.js") + _asset("page.js"),
    )
    return well_formed(document)


def _asset(name: str) -> str:
    return (files("ctxkeeper.inspection") / "assets" / name).read_text(encoding="utf-8")


def _headline(findings: Findings) -> Html:
    untouched, kept = findings.totals.untouched, findings.totals.kept
    rows = [
        ("Facts within Δ*", percent(kept.reach), percent(untouched.reach)),
        ("Input cost", str(kept.charge), str(untouched.charge)),
        ("Largest prompt", f"{kept.largest_prompt:,}", f"{untouched.largest_prompt:,}"),
        ("Read from the cache", percent(kept.charge.cache_share), percent(untouched.charge.cache_share)),
    ]
    return pages.figures(*((label, ours, f"{theirs} without ctxkeeper") for label, ours, theirs in rows))


def _controls(requests: int) -> Html:
    return tag(
        "nav",
        tag("output", id="position"),
        tag("input", id="request", type="range", min=1, max=requests, aria_label="Request"),
        tag("button", "‹ Previous change", id="earlier"),
        tag("button", "Next change ›", id="later"),
    )


def _facts(are_any: bool) -> Html:
    title = "Where each fact stands"
    if not are_any:
        return section(
            title, "No facts are tracked: none is pinned, and no standing statement was recognised."
        )
    search = tag("input", id="filter", type="search", placeholder="Find a fact", aria_label="Find a fact")
    columns = ["Choose a fact to chart it", "Within Δ*: without, then with", "Without", "With"]
    return section(
        title,
        "Distance is the number of tokens from a fact's newest copy to the end of the request.",
        tag("h3", id="chosen", dir="auto"),
        tag("figure", id="distances"),
        tag("div", pages.table(columns, []), id="facts"),
        tag("div", search, tag("small", id="listed"), class_="search"),
    )


def _size_and_cost() -> Html:
    charts = (("Prompt size, in tokens", "sizes"), ("Input cost so far", "costs"))
    halves = (tag("div", tag("h3", title), tag("figure", id=name)) for title, name in charts)
    return tag("div", *halves, class_="pair")
