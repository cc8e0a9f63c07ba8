import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ctxkeeper import ChatSession, Keeper
from ctxkeeper.inspection import summaries
from tests.inspection.chats import DETAIL, LEXICAL, MODEL, RULE, SMALL, TOOL_RUNS, chat, json_lines, user

ROOMY = {"delta_star": "16k", "policies": LEXICAL}
NO_POLICIES = {**SMALL, "policies": {"state_block": False, "retrieval": False, "recap": False}}


@pytest.fixture(autouse=True)
def files(save, monkeypatch):
    monkeypatch.delenv("CTXKEEPER_STORE", raising=False)
    save({"model": MODEL, "messages": chat()})
    for name, config in {"small": SMALL, "roomy": ROOMY, "none": NO_POLICIES}.items():
        save(config, f"{name}.yaml")


@pytest.fixture
def inspected(run):
    def inspected(*arguments, config="small.yaml"):
        code, output, errors = run("inspect", *arguments, "--config", config, "--json")
        assert code == 0, errors
        return json.loads(output)

    return inspected


def test_inspect_shows_a_fact_lost_without_ctxkeeper_and_kept_with_it(run, inspected):
    figures = inspected("chat.json", "--find", DETAIL)
    (fact,) = figures["last_report"]["facts"]
    assert fact["after"] <= 600 < fact["before"]
    assert figures["without"]["facts_in_reach"] < 0.25 < figures["with"]["facts_in_reach"] == 1
    assert figures["with"]["largest_prompt"] <= 2_400 < figures["without"]["largest_prompt"]
    assert figures["found"][0]["before"] > 600

    _, output, _ = run("inspect", "chat.json", "--config", "small.yaml")
    row = next(line for line in output.splitlines() if RULE in line)
    assert row.split()[-4:] == [f"{fact['before']:,}", "✗", f"{fact['after']:,}", "✓"]
    assert f"${figures['with']['cost_dollars']:.4f}" in output


def test_options_choose_the_turn_and_beat_the_config(save, inspected):
    config = save({"models": {MODEL: {"delta_star": 900}}, "policies": LEXICAL}, "model.yaml")
    options = ("--turn", "7", "--delta-star", "1k", "--context-window", "8,000")
    report = inspected("chat.json", *options, config=config)["last_report"]
    assert (report["turn"], report["delta_star"], report["max_prompt_tokens"]) == (7, 1_000, 7_000)


def test_a_file_of_several_conversations_shows_the_longest_unless_told(save, inspected):
    name = save(json_lines([{"messages": TOOL_RUNS["chat"]}, {"messages": chat(5)}]), "all.jsonl")
    assert inspected(name)["name"] == "all.jsonl #2"
    assert inspected(name, "--conversation", "1")["requests"] == 2


def test_chat_text_cannot_drive_the_terminal(save, run):
    rule = "Never say [bold red]x[/] \x1b[2J\x1b]0;title\x07 \x9b31m \u202e :smile: \ud800 again."
    code, output, _ = run("inspect", save([user(rule)], "[red]a.json"), "--find", "[/nothing]")
    assert code == 0
    assert "[bold red]x[/] \\x1b[2J" in output
    assert ":smile:" in output
    assert "[red]a.json" in output
    assert not set(output) & set("\x1b\x07\x9b\u202e")


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return list(database.iterdump())


def test_a_wrapped_apps_conversation_is_read_with_its_pins_and_left_unchanged(save, inspected):
    config = {**SMALL, "store": "sqlite:///chats.db"}
    keeper = Keeper(config)
    keeper.pin("acme/42", "plan", "Team plan")
    keeper.prepare({"model": MODEL, "input": chat(12)}, "responses", conversation="acme/42")
    keeper.store.close()
    before = dump("chats.db")
    figures = inspected("--conversation", "acme/42", config=save(config, "stored.yaml"))
    assert (figures["api"], figures["requests"]) == ("responses", 12)
    assert [fact["text"] for fact in figures["last_report"]["facts"]] == ["Team plan", RULE]
    assert dump("chats.db") == before


@pytest.fixture
def stored():
    keeper = Keeper({**SMALL, "store": "sqlite:///chats.db"})
    keeper.pin("ada", "plan", "Team plan")
    keeper.prepare({"model": MODEL, "input": chat(12)}, "responses", conversation="ada")
    keeper.store.close()
    return "sqlite:///chats.db"


def test_an_export_is_inspected_like_the_conversation_in_its_store(stored, save, run, inspected):
    exported = run("conversations", "export", "ada", "--store", stored)[1]
    from_file, from_store = inspected(save(exported, "ada.json")), inspected(stored, "--conversation", "ada")
    assert [fact["text"] for fact in from_file["last_report"]["facts"]] == ["Team plan", RULE]
    assert all(from_file[key] == from_store[key] for key in ("api", "with", "without"))

    code, _, errors = run("inspect", save({**json.loads(exported), "pins": ["Team plan"]}))
    assert code == 2
    assert '"pins" is not as' in errors


def test_a_database_named_as_a_file_is_answered_with_its_url(stored, run):
    code, _, errors = run("inspect", "chats.db")
    assert code == 2
    assert f"inspect {stored} --conversation" in errors


def test_the_environment_names_the_store_unless_something_else_does(stored, save, inspected, monkeypatch):
    monkeypatch.setenv("CTXKEEPER_STORE", stored)
    assert inspected("--conversation", "ada")["requests"] == 12
    assert inspected("chat.json")["name"] == "chat.json"
    monkeypatch.setenv("CTXKEEPER_STORE", "sqlite:///other.db")
    config = save({**SMALL, "store": stored}, "stored.yaml")
    assert inspected("--conversation", "ada", config=config)["requests"] == 12


def test_a_sessions_history_is_read(provider, run, inspected):
    session = ChatSession(provider.client("chat"), MODEL, config={"store": "sqlite:///chats.db"}, id="ada")
    session.send(RULE)
    session.send("And dessert?")
    session.keeper.store.close()
    assert inspected("sqlite:///chats.db", "--conversation", "ada")["requests"] == 2
    assert (
        "no 'bo'. The last used are 'ada'" in run("inspect", "sqlite:///chats.db", "--conversation", "bo")[2]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect"], "Name a transcript file"),
        (["inspect", "small.yaml"], "and no messages"),
        (["inspect", "sqlite:///typo.db", "--conversation", "a"], "typo.db"),
        (["inspect", "chat.json", "--html", "chat.json"], "must end in .html"),
        (["inspect", "chat.json", "--html", "no/page.html"], "no folder"),
        (["inspect", "chat.json", "--conversation", "2"], "from 1 to 1"),
        (["inspect", "chat.json", "--config", "small.yaml", "--turn", "41"], "its last is 40"),
        (["inspect", "chat.json", "--max-prompt-tokens", "9"], "chat.json, request 1:"),
        (["replay", "chat.json", "--expect", "nuts@9-3"], "turns that ascend"),
        (["replay", "chat.json", "--expect", " @3"], "needs some text"),
        (["replay", "chat.json", "--max-cost", "0,50"], "is not an amount"),
    ],
)
def test_mistakes_are_explained(run, arguments, message):
    code, _, errors = run(*arguments)
    assert code == 2
    assert message in errors
    assert not Path("typo.db").exists()


def test_replay_compares_configs_over_all_files(save, run, inspected):
    other = save({"model": MODEL, "messages": chat(10)}, "other.json")
    arguments = ("replay", "chat.json", other, "--config", "small.yaml", "--config", "roomy.yaml")
    small, roomy = json.loads(run(*arguments, "--json")[1])["configs"]
    apart = sum(inspected(name)["with"]["cost_dollars"] for name in ("chat.json", other))
    assert small["with"]["cost_dollars"] == pytest.approx(apart)
    assert (small["requests"], roomy["cost_ratio"], roomy["with"]["cuts"]) == (50, 1, 0)
    row = next(line for line in run(*arguments)[1].splitlines() if line.startswith("Cuts"))
    assert row.split() == ["Cuts", "0", str(small["with"]["cuts"]), "0"]


@pytest.mark.parametrize(
    ("config", "option", "value", "outcome"),
    [
        ("small", "--expect", "anything with PEANUTS", "PASS"),
        ("small", "--expect", "peanuts@1-", "checked in 40 requests"),
        ("small", "--expect", "peanuts@10-12", "checked in 3 requests"),
        ("none", "--expect", "peanuts@2", "PASS"),
        ("none", "--expect", "peanuts@15", "FAIL .*at turn 15 its distance is"),
        ("none", "--expect", "peanuts@last", "FAIL .*at turn 40 it is not in the request"),
        ("small", "--expect", "peanuts@41", "FAIL .*ends at turn 40"),
        ("small", "--expect", "me@example.org", "FAIL .*no conversation has that text"),
        ("roomy", "--max-cost", "100%", "PASS"),
        ("roomy", "--max-cost", "99%", "FAIL .*it is 100.0%"),
        ("roomy", "--max-cost", "$1,000", "PASS"),
        ("roomy", "--max-cost", "0.001", "FAIL"),
        ("roomy", "--max-cost", "100 units", "FAIL"),
    ],
)
def test_a_missed_expectation_fails_the_command(run, config, option, value, outcome):
    code, output, _ = run("replay", "chat.json", "--config", f"{config}.yaml", option, value)
    assert re.search(outcome, output)
    assert code == outcome.startswith("FAIL")


def test_an_expectation_binds_only_the_conversations_that_have_its_text(save, run):
    other = save(TOOL_RUNS["chat"], "other.json")
    assert run("replay", other, "chat.json", "--config", "small.yaml", "--expect", "peanuts")[0] == 0


def test_a_configs_own_fact_can_be_expected(save, run):
    config = save({**SMALL, "facts": {"currency": "Quote prices in euros."}}, "pinned.yaml")
    assert "checked in 40 requests" in run("replay", "chat.json", "-c", config, "--expect", "in euros@1-")[1]


def test_text_that_the_app_itself_trimmed_is_still_expected(save, run):
    history = chat(12)
    log = save(
        json_lines({"messages": history[max(0, end - 5) : end]} for end in range(1, 24, 2)), "log.jsonl"
    )
    assert "not in the request" in run("replay", log, "--config", "none.yaml", "--expect", "peanuts")[1]
    assert "PASS" in run("replay", log, "--config", "small.yaml", "--expect", "peanuts")[1]


def test_a_ceiling_in_dollars_fails_without_prices(run):
    code, output, _ = run(
        "replay", "chat.json", "--config", "small.yaml", "--model", "own", "--max-cost", "9"
    )
    assert code == 1
    assert "no list prices" in output


def test_progress_goes_to_standard_error(run, monkeypatch):
    monkeypatch.setattr(summaries, "PROGRESS_SECONDS", 0)
    _, output, errors = run("replay", "chat.json", "--config", "roomy.yaml", "--json")
    assert "Replayed 40 of 40 requests" in errors
    assert json.loads(output)["passed"]
