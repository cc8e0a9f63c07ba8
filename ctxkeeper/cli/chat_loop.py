"""The conversation of `ctxkeeper chat`. What the user or the model wrote is only ever printed as text."""

import re
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from rich.console import Console

from ctxkeeper.config.loading import without_credentials
from ctxkeeper.display.terminal import literal, plain_table, printable
from ctxkeeper.errors import CtxKeeperError, FactError
from ctxkeeper.inspection.report_view import report_view
from ctxkeeper.report import Report
from ctxkeeper.session import ChatSession

HELP = '''\
/pin KEY TEXT  keep a fact within Δ*; the same key again replaces it
/forget KEY    drop a fact
/facts         list the pinned and the captured facts
/explain       show what was done to the last request, and why
/quit          leave (or Ctrl-D). Ctrl-C stops a reply
Put a message of several lines between two lines of """. Start one with // to send a leading slash.'''

_FENCE = '"""'


class ChatLoop:
    def __init__(self, session: ChatSession, options: dict[str, Any]) -> None:
        self._session = session
        self._options = options
        self._console = Console(highlight=False)
        self._is_interactive = sys.stdin.isatty()
        self._commands: dict[str, Callable[[str], None]] = {
            "pin": self._pin,
            "forget": self._forget,
            "facts": self._facts,
            "explain": self._explain,
            "help": lambda _: self._say(HELP, ""),
        }

    def run(self) -> int:
        """The exit code: 1 if piped input met an error, or a turn could not be saved."""
        if self._is_interactive:
            with suppress(ImportError):
                import readline  # noqa: F401  (gives input() its line editing)
        resumed = f" Resumed after {count:,} messages." if (count := len(self._session.history)) else ""
        self._say(f"{self._session.model}, through ctxkeeper.{resumed} /help lists the commands.")
        failed = False
        while (line := self._read()) is not None and line.strip().lower() not in ("/quit", "/exit"):
            try:
                self._handle(line)
            except KeyboardInterrupt:
                self._say("Stopped. That turn is not in the history.", "yellow")
            except Exception as error:  # one failed turn must not cost the conversation
                failed = True
                kind = "" if isinstance(error, CtxKeeperError) else f"{type(error).__name__}: "
                Console(stderr=True).print(
                    literal(without_credentials(f"{kind}{error}"), "red"), soft_wrap=True
                )
        if not self._session.saved:
            self._session.sync()
        return int(failed and not self._is_interactive)

    def _read(self) -> str | None:
        try:
            line = input("\nyou> " if self._is_interactive else "")
            return "\n".join(iter(input, _FENCE)) if line.strip() == _FENCE else line
        except (EOFError, KeyboardInterrupt):
            self._console.line(int(self._is_interactive))
            return None

    def _handle(self, line: str) -> None:
        command = re.fullmatch(r"\s*/(\w+)(?:\s+(.*?))?\s*", line)
        if command is None:
            if line.strip():
                self._reply(line[1:] if line.startswith("//") else line)
        elif action := self._commands.get(command[1].lower()):
            action(command[2] or "")
        else:
            raise CtxKeeperError(f"There is no command /{command[1]}. /help lists them.")

    def _reply(self, message: str) -> None:
        try:
            with closing(self._session.stream(message, **self._options)) as pieces:
                for text in pieces:
                    print(printable(text), end="", flush=True)
        finally:
            print()
        if reply := self._session.last_reply:
            self._say(_status(reply.report) + (" · the reply was cut off" if reply.cut_off else ""))

    def _pin(self, argument: str) -> None:
        parts = re.fullmatch(r"([^\s:=]+)\s*[\s:=]\s*(\S.*)", argument)
        if parts is None:
            raise FactError("Give a key and its text, as in: /pin diet Vegetarian, allergic to peanuts.")
        self._session.pin(parts[1], parts[2])
        self._say(f"Pinned {parts[1]}.")

    def _forget(self, key: str) -> None:
        if not key:
            raise FactError("Give a fact's key, as in: /forget diet. /facts lists the keys.")
        self._session.forget(key)
        self._say(f"Forgot {key}.")

    def _facts(self, _: str) -> None:
        table = plain_table("Key", "Kind", "Fact")
        for fact in self._session.facts():
            table.add_row(literal(fact.key), fact.kind, literal(fact.text))
        self._console.print(
            table if table.rows else literal("No facts yet. Pin one with /pin KEY TEXT.", "dim")
        )

    def _explain(self, _: str) -> None:
        reply = self._session.last_reply
        self._console.print(
            report_view(reply.report) if reply else literal("Nothing has been sent yet.", "dim")
        )

    def _say(self, text: str, style: str = "dim") -> None:
        self._console.print(literal(text, style), soft_wrap=True)


def _status(report: Report) -> str:
    parts = [f"{report.tokens_out:,} tokens sent"]
    if report.facts:
        parts.append(f"{sum(fact.in_reach for fact in report.facts)} of {len(report.facts)} facts within Δ*")
    return " · ".join([*parts, *dict.fromkeys(edit.policy for edit in report.edits)])
