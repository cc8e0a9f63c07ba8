"""The HTML page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from ctxkeeper import load_config
from ctxkeeper.inspection.findings import Findings
from ctxkeeper.inspection.page import render
from ctxkeeper.inspection.recording import Recording
from ctxkeeper.inspection.replay import Replay
from ctxkeeper.inspection.timeline import Timeline
from tests.inspection.chats import MODEL, RULE, SMALL, chat, user

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HOSTILE = "</script><!--<script><img src=x onerror='window.owned=1'> &amp; \"`${alert(1)}`"


def page_of(history, model=MODEL, name="chat", **parameters):
    replay = Replay(Recording.of(name, history, **parameters), load_config(SMALL), model)
    timeline, reports = Timeline(replay), []

    def on_step(step):
        timeline.add(step)
        reports.append(step.report)

    return render(Findings.of(replay, on_step), timeline), reports


@pytest.fixture(scope="module")
def browser():
    if not BROWSER:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, which must neither complain nor load anything."""
    path, tab, problems = tmp_path / "page.html", browser.new_page(offline=True), []
    tab.on("pageerror", problems.append)
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))

    def show(html):
        path.write_text(html, encoding="utf-8")
        tab.goto(path.as_uri())
        return tab

    yield show
    tab.close()
    assert problems == []


SWEEP = """count => Array.from({length: count}, (_, index) => {
  const slider = document.getElementById("request");
  slider.value = index + 1;
  slider.dispatchEvent(new Event("input"));
  const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
  return [texts("#facts td:nth-child(n+3)"), texts("#edits pre"), texts("#edits p"), mapOf(index)];
})"""


@pytest.mark.parametrize(("model", "wobble"), [(MODEL, 0), ("claude-sonnet-5-6", 1)])
def test_every_request_shows_its_reports_distances_text_and_map(show, model, wobble):
    html, reports = page_of(chat(), model)
    shown = show(html).evaluate(SWEEP, len(reports))
    for report, (cells, inserted, reasons, stretches) in zip(reports, shown, strict=True):
        (fact,) = report.facts
        distances = [int(cell[:-2].replace(",", "")) for cell in cells]
        assert distances == pytest.approx([fact.before, fact.after], abs=wobble)
        assert inserted == [edit.text for edit in report.edits if edit.text]
        assert {edit.reason for edit in report.edits} <= set(reasons)
        sent = sum(stretch["tokens"] for stretch in stretches if stretch["style"] != "archived")
        assert sent == pytest.approx(report.tokens_out, abs=wobble * len(stretches))


def test_the_chart_marks_restatements_and_cuts_and_the_controls_move(show):
    html, reports = page_of(chat())
    tab = show(html)
    restated = [report for report in reports if any(RULE in edit.text for edit in report.edits)]
    assert 0 < tab.locator("#distances circle.restated").count() <= len(restated)
    assert (
        tab.locator("#distances path.cut").get_attribute("d").count("M")
        == sum(bool(r.cut) for r in reports)
        > 0
    )
    tab.locator("#sizes .chart").click(position={"x": 46, "y": 100})
    assert tab.inner_text("#position") == "Turn 1"
    tab.click("#later")
    assert tab.inner_text("#position") == f"Turn {next(report.turn for report in reports if report.edits)}"


def test_a_fact_can_be_found_and_chosen(show):
    tab = show(page_of([*chat(9), user("From now on, use metric units.")])[0])
    tab.fill("#filter", "METRIC")
    tab.click("#facts tbody button")
    assert tab.inner_text("#chosen") == "From now on, use metric units."


def test_hostile_text_stays_text(show):
    rule = f"Never write {HOSTILE} here."
    tab = show(page_of([*chat(12, rule), user(HOSTILE + "\ud800")], model=HOSTILE, name=HOSTILE)[0])
    assert tab.inner_text("h1") == HOSTILE
    assert HOSTILE in tab.inner_text("#chosen")
    tab.click("#earlier")
    assert HOSTILE in "".join(text for step in tab.evaluate(SWEEP, 12) for text in step[1])
    assert tab.evaluate("[window.owned, document.images.length, document.scripts.length]") == [None, 0, 2]


@pytest.mark.parametrize("parameters", [{}, {"api": "responses", "previous_response_id": "resp_1"}])
def test_one_request_with_no_facts_makes_a_page(show, parameters):
    assert "No facts are tracked" in show(page_of([user("Hi")], **parameters)[0]).inner_text("main")


def test_the_page_fits_a_phone_and_follows_the_dark_theme(show):
    tab = show(page_of(chat(rule=f"Never say {'x' * 150} here."))[0])
    background = "getComputedStyle(document.body).backgroundColor"
    light = tab.evaluate(background)
    tab.emulate_media(color_scheme="dark")
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate(background) != light
    assert tab.evaluate(
        "[...document.querySelectorAll('html, section')].every(e => e.scrollWidth <= e.clientWidth)"
    )


def test_the_page_grows_no_faster_than_the_conversation():
    empty, short, long = (len(page_of(chat(turns))[0]) for turns in (1, 70, 210))
    assert long - empty < 3.6 * (short - empty)
