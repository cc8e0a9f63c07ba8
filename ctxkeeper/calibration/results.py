"""The raw results: one JSON line for each request, written as it is answered and read back to resume."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ctxkeeper.calibration.endpoint import Usage
from ctxkeeper.calibration.scenes import Experiment
from ctxkeeper.errors import ConfigError

UNTOUCHED, FRESH_COPY, WHOLE_CONFIG = "untouched", "fresh copy", "whole config"


class Result(BaseModel, frozen=True):
    experiment: Experiment
    arm: str  # untouched, fresh copy, a policy's name or whole config
    scene: str
    context: int  # the length that was planned
    task: str
    distance: int  # before any remedy, as is `length`; reported usage corrects both in the untouched arm
    length: int
    question: str
    expected: str
    reply: str
    correct: bool | None  # None after an error
    error: str | None
    usage: Usage
    cost: float  # US dollars; 0 with no price, or if an identical request had been answered
    request: str  # a digest


class Notebook:
    def __init__(self, folder: Path, settings: Mapping[str, object]) -> None:
        """Reads the results in a folder, which must have been made with the same settings."""
        self.path = folder / "calibration.jsonl"
        self._settings_path = folder / "calibration-settings.json"
        self._settings = settings
        self.spent = 0.0
        self.answered: dict[str, dict[str, Result]] = {}  # by request, then arm
        saved = self.path.read_bytes() if self.path.is_file() else b""
        self._torn = saved[-1:] not in (b"", b"\n")
        for line in saved.splitlines():
            with suppress(ValidationError):  # a line cut short by an interruption is asked again
                self._note(Result.model_validate_json(line))
        if len(self.answered) > 1:  # a run that stopped at its first request may start again differently
            self._check_settings()

    def _check_settings(self) -> None:
        try:
            earlier = dict(json.loads(self._settings_path.read_bytes()))
        except (OSError, ValueError, TypeError):
            earlier = {}
        if changed := [key for key, value in self._settings.items() if earlier.get(key) != value]:
            raise ConfigError(
                f"{self.path} holds a calibration with another {' and '.join(changed)}. To resume it, use "
                f"the values in {self._settings_path.name}; otherwise choose another output folder."
            )

    def begin(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._settings_path.write_text(json.dumps(self._settings, indent=2) + "\n", encoding="utf-8")

    def add(self, result: Result) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write("\n" * self._torn + json.dumps(result.model_dump()) + "\n")
        self._torn = False
        self._note(result)

    def _note(self, result: Result) -> None:
        self.spent += result.cost
        if result.error is None:
            self.answered.setdefault(result.request, {})[result.arm] = result
