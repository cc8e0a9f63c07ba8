"""Hands each request's report to whoever listens: standard logging, a callback and OpenTelemetry."""

import logging
import os
import sys
from collections.abc import Callable

from ctxkeeper.report import Report

log = logging.getLogger("ctxkeeper.report")

CAPTURE_TEXT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_FIELDS = (
    *("api", "model", "conversation", "outcome", "report_only", "turn", "delta_star", "max_prompt_tokens"),
    *("tokens_in", "tokens_out", "inserted_tokens", "prefix_kept", "cut", "notes", "degraded"),
)
_STANDARD_NAMES = {"model": "gen_ai.request.model", "conversation": "gen_ai.conversation.id"}


def publish(
    report: Report, on_report: Callable[[Report], object] | None = None, started_ns: int | None = None
) -> None:
    """Tell every listener, none of which can fail the request. `started_ns` is from `time.time_ns()`."""
    if log.isEnabledFor(logging.INFO):
        _guarded("log handler", lambda: log.info("%s", _line(report), extra={"ctxkeeper": _fields(report)}))
    if on_report is not None:
        _guarded("on_report callback", lambda: on_report(report))
    # An app that has not imported OpenTelemetry has set up no tracing, and should not pay for the import.
    if "opentelemetry.trace" in sys.modules:
        _guarded("OpenTelemetry span", lambda: _record_span(report, started_ns))


def _guarded(listener: str, tell: Callable[[], object]) -> None:
    try:
        tell()
    except Exception as error:
        # The error's own message may quote the chat.
        log.warning(
            "The %s failed with %s; the request is unaffected. Log at DEBUG for the traceback.",
            listener,
            type(error).__name__,
            exc_info=log.isEnabledFor(logging.DEBUG),
        )


def _fields(report: Report) -> dict[str, object]:
    values = ((name, getattr(report, name)) for name in _FIELDS)
    return {name: value for name, value in values if value not in (None, ())}


def _line(report: Report) -> str:
    edits = [f"{edit.policy}:{edit.action}{edit.tokens:+}" for edit in report.edits]
    fields = _fields(report) | ({"edits": edits} if edits else {})
    # repr keeps a line break in a conversation's name from forging a log line.
    return " ".join(f"{name}={value!r}" for name, value in fields.items())


def _record_span(report: Report, started_ns: int | None) -> None:
    from opentelemetry import trace

    with trace.get_tracer("ctxkeeper").start_span("ctxkeeper.prepare", start_time=started_ns) as span:
        if not span.is_recording():
            return
        for name, value in _fields(report).items():
            span.set_attribute(_STANDARD_NAMES.get(name, f"ctxkeeper.{name}"), value)  # type: ignore[arg-type]
        span.set_attribute("ctxkeeper.facts", len(report.facts))
        span.set_attribute("ctxkeeper.facts_in_reach", sum(fact.in_reach for fact in report.facts))
        with_text = os.environ.get(CAPTURE_TEXT_VARIABLE, "").strip().lower() == "true"
        for edit in report.edits:
            span.add_event("ctxkeeper.edit", edit.model_dump(exclude=None if with_text else {"text"}))
