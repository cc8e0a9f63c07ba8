import logging

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from ctxkeeper import Keeper
from ctxkeeper.telemetry import CAPTURE_TEXT_VARIABLE
from tests.inspection.chats import MODEL, SMALL, chat


def prepare(conversation="acme/42", **options):
    request = {"model": MODEL, "messages": chat()}
    return Keeper(SMALL, **options).prepare(request, conversation=conversation, facts={"pet": "An axolotl"})


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def test_a_request_is_one_log_line_without_chat_text(caplog):
    with caplog.at_level(logging.INFO, "ctxkeeper.report"):
        report = prepare("ada\nERROR forged").report
    (record,) = [record for record in caplog.records if record.name == "ctxkeeper.report"]
    assert record.ctxkeeper["tokens_out"] == report.tokens_out
    assert f"tokens_out={report.tokens_out}" in record.message
    assert "state_block:insert" in record.message
    assert "\n" not in record.message
    assert not any(word in str(vars(record)) for word in ("peanuts", "axolotl", "roasted"))


def test_the_callback_gets_the_report_whose_facts_are_not_yet_measured():
    reports = []
    prepared = prepare(on_report=reports.append)
    assert reports == [prepared.report]
    assert "facts" not in vars(reports[0])


def test_a_failing_callback_spoils_neither_the_request_nor_the_span(caplog, spans):
    def fail(report):
        raise ValueError(report.facts[0].text)

    assert prepare(on_report=fail).report.outcome == "rewritten"
    assert "on_report callback failed with ValueError" in caplog.text
    assert "axolotl" not in caplog.text
    assert len(spans()) == 1


@pytest.mark.parametrize("with_text", [False, True])
def test_a_span_holds_the_figures_and_text_only_on_request(spans, monkeypatch, with_text):
    monkeypatch.setenv(CAPTURE_TEXT_VARIABLE, str(with_text))
    with trace.get_tracer("app").start_as_current_span("turn") as parent:
        report = prepare().report
    span = spans()[0]
    assert span.parent.span_id == parent.context.span_id
    assert span.attributes["gen_ai.conversation.id"] == "acme/42"
    assert span.attributes["ctxkeeper.tokens_out"] == report.tokens_out
    assert span.attributes["ctxkeeper.facts_in_reach"] == 2
    assert len(span.events) == len(report.edits)
    assert ("axolotl" in span.to_json()) == with_text
