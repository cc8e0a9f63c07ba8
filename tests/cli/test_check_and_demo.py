import json
import os
import re
import socket
import subprocess
import sys
import tomllib
from pathlib import Path


def test_help_imports_nothing_heavy_and_survives_a_narrow_encoding():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ctxkeeper", "--help"],
        capture_output=True,
        text=True,
        check=True,
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
    )
    assert all(name in ran.stdout for name in ("demo", "chat", "check"))
    assert not re.search(r"\| +(pydantic|numpy|openai|anthropic|sqlalchemy|yaml)$", ran.stderr, re.MULTILINE)


def test_check_prints_each_setting_with_its_source(command):
    Path("c.yaml").write_text(
        "store: postgresql://ann:hunter2@db/chats\nfacts: {note: '[red]x'}\nmodels: {tiny: {context_window: 8k}}"
    )
    code, out, _ = command("check", "c.yaml")
    assert code == 0 and "hunter2" not in out and "@db/chats" in out and "[red]x" in out
    assert re.search(r"context_window +8,000 +the config", out)
    assert re.search(r"delta_star +1,750 +a quarter of the budget", out)
    assert "window is unknown" in command("check", "c.yaml", "--model", "other").out


def test_version_is_the_projects(command):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    assert command("--version") == (0, f"ctxkeeper {project['project']['version']}\n", "")


def test_check_points_out_an_entry_that_nearly_matches_the_model(command):
    Path("c.yaml").write_text("models: {GPT-6-lnua: {delta_star: 2k}, gpt-6-lune: {}}")
    assert "matches 'gpt6-lnua', but 'GPT-6-lnua'" in command("check", "c.yaml", "-m", "gpt6-lnua").out
    for matched_or_unlike in ("gpt-6-lnua", "gpt-6-lune", "gpt-6-lune:free", "claude-haiku-5-5"):
        code, out, _ = command("check", "c.yaml", "-m", matched_or_unlike)
        assert code == 0 and "entry matches" not in out


def test_check_warns_of_facts_that_one_model_has_no_room_for(command):
    Path("c.yaml").write_text("facts:\n  rules: " + "Never do that. " * 400)
    assert "pinned facts take" in command("check", "c.yaml", "-m", "tiny").out
    assert "pinned facts take" not in command("check", "c.yaml", "-m", "gpt-6-luna").out


def test_a_bad_config_is_one_message_and_exit_code_2(command):
    Path("c.yaml").write_text('\n"delta\\e[2J": 1k')
    code, out, err = command("check", "c.yaml")
    assert (code, out, err.count("\n")) == (2, "", 1) and "c.yaml, line 2" in err and "\x1b" not in err


def test_schema_prints_the_shipped_schema(command):
    assert "delta_star" in json.loads(command("schema").out)["properties"]


def test_the_demo_needs_no_network_and_shows_the_difference(command, monkeypatch, caplog):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address) or [])
    code, out, _ = command("demo")
    assert (code, attempts, caplog.text, os.listdir()) == (0, [], "", [])
    assert int(re.search(r"Facts within Δ\* +(\d+)% +100%", out)[1]) < 30
    assert re.search(r"distance: [\d,]+ ✗ without, [\d,]+ ✓ with", out) and "KV-4471" in out


def test_the_demo_measures_rather_than_recites(command):
    Path("off.yaml").write_text("delta_star: 3k\npolicies: {state_block: no, retrieval: no, recap: no}")
    out = command("demo", "--config", "off.yaml").out
    assert "✓ with" not in out and "KV-4471" not in out
