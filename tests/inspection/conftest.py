import json
import sys

import pytest

from ctxkeeper.cli import main


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a file in the working folder: text and bytes as they are, anything else as JSON."""
    monkeypatch.chdir(tmp_path)

    def save(content, name="chat.json"):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return save


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs the command, and gives its exit code, output and errors."""
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ctxkeeper", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
