import io
import runpy
import sys
from pathlib import Path

import pytest

import ctxkeeper
from tests.support.provider import ToolCall

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(provider, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)

    def run(name, *arguments, typed="Hello\nAnd then?\n"):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        assert provider.refusals == []
        return capsys.readouterr().out

    return run


def test_the_openai_chatbot(run, provider):
    provider.script("Soup.", "Stew.")
    assert "Stew.\n[the diet was" in run("openai_chatbot.py")
    assert provider.last.api == "responses" and "peanuts" in provider.last.text


def test_the_anthropic_chatbot_resumes(run, provider):
    run("anthropic_chatbot.py")
    assert "[4 earlier messages]" in run("anthropic_chatbot.py", typed="Hola\n\n")
    assert all(text in provider.last.text for text in ("And then?", "Hola", "present tense"))


def test_the_local_chatbot(run, provider):
    out = run("local_chatbot.py", f"{provider.url}/v1", "tiny", typed="I'm allergic to nuts.\nHello\n")
    assert "allergic to nuts" in out and provider.last.body["model"] == "tiny"


def test_the_agent_reads_only_its_own_folder(run, provider):
    Path("notes.txt").write_text("It sorts stamps.")
    Path(".env").write_text("SECRET=1")
    provider.script(
        *(ToolCall("read", {"path": path}) for path in (".", "notes.txt", ".env", "..")), "Stamps."
    )
    assert run("tool_agent.py").endswith("Stamps.\n")
    text = provider.last.text
    assert "It sorts stamps." in text and "SECRET" not in text and text.count("\nError: ") == 2


def test_the_app_before_and_after(run, provider):
    before = run("app_before.py")
    assert "euros" not in provider.last.text
    assert run("app_after.py") == before and "euros" in provider.last.text


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.yaml")), ids=lambda file: file.name)
def test_each_config_loads_and_changes_something(file):
    assert ctxkeeper.load_config(file) != ctxkeeper.Config()
