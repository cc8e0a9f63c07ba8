from pathlib import Path

import pytest

from tests.support.provider import Refusal


@pytest.fixture(autouse=True)
def environment(provider, monkeypatch):
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("arguments", "api"),
    [((), "chat"), (("--api", "responses"), "responses"), (("--model", "claude-sonnet-5-6"), "messages")],
)
def test_a_chat_with_every_command(command, provider, arguments, api):
    provider.script("Lentil soup.")
    typed = '/explain\n/pin diet: No peanuts.\n\nDinner?\n/FACTS\n/explain\n/forget diet\n"""\nA\nB\n"""\n/quit\nLate\n'
    code, out, err = command("chat", *arguments, "--max-tokens", 77, typed=typed)
    first, second = provider.requests
    assert (code, err, first.api, first.body["stream"]) == (0, "", api, True) and 77 in first.body.values()
    assert "No peanuts." in first.text and "No peanuts." not in second.text and second.text.endswith("A\nB")
    assert all(
        text in out
        for text in ("Nothing has been sent", "Lentil soup.", "1 of 1 facts", "state_block insert")
    )


def test_what_the_model_and_the_user_write_stays_text(command, provider):
    hostile = "[bold red]x[/nothing] :smile: \x1b]0;title\x07\x9b2J"
    provider.script(hostile)
    out = command("chat", typed=f"/pin [/k] {hostile}\nHi\n/facts\n/explain\n").out
    assert out.count("[bold red]x[/nothing] :smile:") >= 3 and not set(out) & set("\x1b\x07\x9b")


def test_an_error_does_not_end_the_chat(command, provider):
    provider.script(Refusal("No such model", status=404))
    code, _, err = command("chat", typed="Lost\n/nope\n/pin one\n/forget it\n//etc is a folder\n")
    assert code == 1 and provider.last.text == "/etc is a folder"
    assert all(text in err for text in ("No such model", "no command /nope", "/pin diet", "no fact 'it'"))


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_another_server_gets_a_key_only_on_request(command, provider, monkeypatch, api):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "test-key")
    arguments = "chat", "--base-url", f"{provider.url}/v1", "--api", api, "--model", "tiny"
    command(*arguments, typed="Hi\n")
    assert "test-key" not in str(provider.last.headers) and "v1/v1" not in provider.last.path
    command(*arguments, "--api-key-env", "OPENAI_API_KEY", typed="Hi\n")
    assert "test-key" in str(provider.last.headers)


def test_an_id_resumes(command, provider):
    Path("c.yaml").write_text("store: sqlite:///chats.db")
    command("chat", "-c", "c.yaml", "--id", "trip", typed="One\n")
    assert "Resumed after 2" in command("chat", "-c", "c.yaml", "--id", "trip", typed="Two\n").out
    assert provider.last.text.startswith("One")


def test_what_is_missing_is_named(command, provider, monkeypatch):
    assert "--id needs a store" in command("chat", "--id", "trip").err
    assert "Choose a model" in command("chat", "--base-url", provider.url).err
    assert "must start with http" in command("chat", "--base-url", "localhost:1").err
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    code, _, err = command("chat")
    assert code == 2 and "OPENAI_API_KEY is not set" in err
