"""Tool loops: valid, within budget, cached and on task."""

import json
import re

import pytest

import ctxkeeper
from tests.core.app import TIGHT, App, prose, tight, user
from tests.support import contract
from tests.support.provider import Reply, ToolCall, request, tool_results

TASK = "Rename the billing module, and keep its public names the same."
MARKER = {"cache_control": {"type": "ephemeral"}}


def test_the_task_and_the_rules_stay_within_reach_through_a_long_loop(api, provider):
    provider.thinking = True
    app = App(api, {**TIGHT, "delta_star": 1200, "max_prompt_tokens": 6000}, provider=provider)
    app.say("Never touch the migrations folder.")
    app.work(TASK, 60)
    for sent in app.sent[1:]:
        assert sent.distance(TASK) <= 1200
        assert sent.distance("Never touch the migrations folder.") <= 1200
        assert sent.tokens <= 6000
    assert app.prefix_breaks() == app.cuts()
    assert 2 <= len(app.cuts()) <= 8


def test_a_cut_clears_old_output_and_arguments_before_it_archives(api):
    app = App(api, {**TIGHT, "max_prompt_tokens": 6000})
    write = ("write", {"path": "notes.txt", "text": prose(400)})
    app.say(TASK, app.calls(write))
    while not app.cuts():
        app.answer([prose(700, len(app.sent))], app.calls(write))
    actions = {edit.action for edit in app.report.edits}
    assert "clear" in actions
    assert "archive" not in actions
    assert app.last.text.count("notes.txt") == len(app.sent) - 1
    assert prose(700, len(app.sent) - 1) in app.last.text


def test_an_exempt_tool_is_never_cleared(api):
    app = App(api, {**tight(compaction={"keep_tools": "plan"}), "max_prompt_tokens": 8000})
    app.say(TASK, app.calls(("plan", {})))
    app.answer([prose(100, 99)], app.calls(("read", {})))
    while not app.cuts():
        app.answer([prose(900, len(app.sent))], app.calls(("read", {})))
    assert prose(100, 99) in app.last.text
    assert prose(900, 2) not in app.last.text


def test_the_record_keeps_the_users_words_and_a_trail_of_what_was_done(api):
    app = App(api, tight(retrieval=False))
    app.say("Deploy the shop.", app.calls(("deploy", {"target": "staging", "script": prose(80)})))
    app.answer(["Error: disk full"], "The deploy failed for lack of space.")
    app.say("Tell me about harbours.", prose(1200))
    app.say("More.", prose(1200, 1))
    record = app.say("Thanks.").text.partition("</ctxkeeper-archive>")[0]
    assert re.search(
        r"Deploy the shop\..*\n.*deploy target=staging \(failed\)\n.*failed for lack of space", record
    )


def test_a_user_message_that_cannot_fit_a_set_budget_raises_with_the_sizes(api):
    app = App(api)
    with pytest.raises(
        ctxkeeper.BudgetError, match=r"cannot fit in [23],\d{3} tokens.* [4-9],\d{3} the newest user"
    ):
        app.say(prose(3500))


def test_an_automatic_budget_sends_a_large_new_message_whole():
    app = App("chat", {"policies": TIGHT["policies"]}, model="my-deployment")
    app.chat(2)
    assert prose(12_000) in app.say(prose(12_000)).text


def test_thinking_in_an_open_call_stays_under_the_drop_setting_until_the_next_cut(provider):
    provider.thinking = True
    app = App("messages", provider=provider, thinking={"type": "adaptive", "display": "summarized"})
    app.work(TASK, 20)
    first, second = app.cuts()[:2]
    for sent in app.sent[first:second]:
        assert sent.body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
        assert sent.body["thinking"]["display"] == "summarized"
        assert len(sent.dropped) == 1
    assert not any(sent.dropped for sent in app.sent[:first])
    assert {"strip_reasoning", "drop_reasoning"} <= {edit.action for edit in app.reports[first].edits}


def test_an_older_claude_keeps_its_turns_thinking_and_gets_no_beta_setting():
    app = App("messages", model="claude-haiku-4-5")
    app.provider.thinking = True
    app.work(TASK, 20)
    assert app.cuts()
    assert not any("thinking" in sent.body or "anthropic-beta" in sent.headers for sent in app.sent)


def test_a_cut_that_is_near_falls_at_the_user_turn():
    app = App("messages", {**TIGHT, "max_prompt_tokens": 20_000})
    app.provider.thinking = True
    for _ in range(30):
        app.work(TASK, 3)
    assert app.cuts()
    assert all(turn % 4 == 0 for turn in app.cuts())


def test_the_apps_cache_markers_survive_and_may_move(provider):
    app = App("messages", provider=provider, system=[{"type": "text", "text": "Be brief.", **MARKER}])
    app.facts = {"units": "Use metric units."}
    app.history = [user([{"type": "text", "text": "Here is the brief.", **MARKER}])]
    app.send()
    for turn in range(25):
        app.history.append(user([{"type": "text", "text": prose(20, turn), **MARKER}]))
        assert json.dumps(app.send(prose(80, turn)).body).count("cache_control") == 3
        app.history[-2] = user(prose(20, turn))
    assert app.prefix_breaks() == app.cuts() != []


@pytest.mark.parametrize(
    ("api", "setting", "item"),
    [
        (
            "messages",
            {"edits": [{"type": "compact_20260112"}]},
            {"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]},
        ),
        (
            "responses",
            [{"type": "compaction"}],
            {"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"},
        ),
    ],
)
def test_provider_compaction_is_left_whole_and_the_facts_follow_it(api, setting, item):
    app = App(api, context_management=setting)
    app.facts = {"units": "Use metric units."}
    app.chat(35)
    assert not app.cuts()
    assert "provider manages" in app.report.notes[0]
    app.say("Short.")
    app.history[-1] = item
    sent = app.say("Go on.")
    assert sent.items[sent.items.index(item)] == item
    assert "Use metric units." in json.dumps(sent.items[sent.items.index(item) :])


@pytest.mark.parametrize(
    ("api", "control"),
    [
        (
            "responses",
            {
                "type": "additional_tools",
                "role": "developer",
                "tools": [{"type": "function", "name": "late"}],
            },
        ),
        (
            "messages",
            {
                "role": "system",
                "content": [{"type": "tool_addition", "tool": {"type": "tool_reference", "name": "late"}}],
            },
        ),
        ("chat", {"role": "developer", "content": "From here on the user is verified."}),
    ],
)
def test_control_items_and_later_instructions_outlive_cuts(api, control):
    app = App(api)
    app.history += [user("Hello."), control]
    app.send()
    app.chat(50)
    assert len(app.cuts()) >= 2
    assert all(sent.items.count(control) == 1 for sent in app.sent)


def test_no_cut_crosses_a_call_that_runs_in_the_background():
    app = App("responses", {**TIGHT, "max_prompt_tokens": 4000})
    call = {"type": "function_call", "call_id": "slow", "name": "render", "arguments": "{}", "async": True}
    app.chat(15)
    app.say("Render it.")
    app.history.insert(-1, call)
    while not app.cuts():
        app.chat(1)
    app.history.append({"type": "function_call_output", "call_id": "slow", "output": "Rendered."})
    assert call in app.send().items


def test_nothing_joins_results_while_a_server_tool_is_unresolved():
    calls = [
        {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {}},
        {"type": "tool_use", "id": "own", "name": "read", "input": {}},
    ]
    results = user([{"type": "tool_result", "tool_use_id": "own", "content": "Text."}])
    body = request("messages", [user("Go."), {"role": "assistant", "content": calls}, results])
    prepared = ctxkeeper.Keeper({"facts": {"units": "Use metric units."}}).prepare(body, "messages")
    assert prepared.request == body
    assert "no insertion" in prepared.report.notes[0]


def test_calls_of_one_reply_laid_beside_their_results_cause_no_cut():
    app = App("responses", {**TIGHT, "facts": {"units": "Use metric units."}})
    app.provider.thinking = True
    app.say(TASK, Reply(tool_calls=[ToolCall("read"), ToolCall("read")], thinking="Both."))
    *_, first, second = app.history
    outputs = [
        {"type": "function_call_output", "call_id": call["call_id"], "output": "Text."}
        for call in (first, second)
    ]
    app.history[-1:] = [outputs[0], second, outputs[1]]
    assert not app.send().dropped
    assert not app.cuts()


def test_the_recall_tool_searches_the_archive_and_reopens_cleared_output(api):
    app = App(api, tools=[ctxkeeper.recall_tool(api)])
    log = f"{prose(2000)} The zeppelin docked at pier nine. {prose(2000, 1)}"
    app.say(TASK, app.calls(("read", {"path": "log.txt"})))
    sent = app.answer([log])
    assert "zeppelin" not in sent.text

    def recall(arguments):
        return app.keeper.recall(app.body(), api, arguments, conversation="chat")

    assert "pier nine" in recall('{"query": "zeppelin"}')
    reference, start, pages = re.search(r"r\d+\.\d+", sent.text)[0], 0, ""
    while start is not None:
        page = recall({"reference": reference, "start": start})
        more = re.search(r"start=(\d+)", page)
        pages, start = pages + page.split("] ", 1)[1].partition("\n</ctxkeeper")[0], more and int(more[1])
    assert pages == log
    assert all("Give `query`" in recall(mistake) for mistake in ("{", "[]", {}, {"reference": "r999.0"}))
    contract.validate(api, sent.body, sent.headers)


@pytest.mark.parametrize("role", ["user", "system"])
def test_new_input_in_several_messages_is_sent_together(api, role):
    app = App(api)
    app.chat(15)
    document = prose(1700, 5)
    pair = [{"role": role, "content": document}, user("Proofread the text.")]
    app.history += pair[::-1] if role == "system" else pair
    assert document in app.send().text
    assert app.report.cut


def test_a_system_message_behind_a_greeting_outlives_cuts():
    rules = {"role": "developer", "content": prose(700, 5)}
    app = App("chat")
    app.history = [{"role": "assistant", "content": "Welcome!"}, rules]
    app.chat(30)
    assert app.cuts()
    assert rules in app.last.items


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_the_task_stays_in_reach_when_images_or_reminders_follow_the_results(api):
    app = App(api)
    app.provider.thinking = True
    app.say(TASK, app.calls(("look", {})))
    for step in range(25):
        app.history += tool_results(api, {app.last.reply.tool_calls[0].id: prose(90, step)})
        if api == "chat":
            app.history.append(
                user(
                    [
                        {
                            "type": "image_url",
                            "image_url": {"url": "https://example.com/a.png", "detail": "low"},
                        }
                    ]
                )
            )
        else:
            app.history[-1]["content"].append(
                {"type": "text", "text": f"Reminder {step}: the to-do list is still empty right now."}
            )
        assert app.send(app.calls(("look", {}))).distance(TASK) <= 600


@pytest.mark.parametrize(
    ("api", "shape"),
    [
        (
            "messages",
            lambda text: [
                {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}}
            ],
        ),
        (
            "messages",
            lambda text: [
                {
                    "type": "search_result",
                    "title": "Log",
                    "source": "s",
                    "content": [{"type": "text", "text": text}],
                }
            ],
        ),
        (
            "responses",
            lambda text: [{"stdout": text, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}],
        ),
    ],
)
def test_a_large_result_of_any_shape_is_clamped_and_stays_retrievable(api, shape):
    app = App(api)
    app.say(TASK, app.calls(("read", {})))
    app.history += tool_results(
        api,
        {
            app.last.reply.tool_calls[0].id: shape(
                f"Opening. {prose(2000)} The zeppelin docked. {prose(2000, 1)}"
            )
        },
    )
    if api == "responses":
        app.history[-2]["type"], app.history[-1]["type"] = "shell_call", "shell_call_output"
    sent = app.send()
    assert sent.tokens <= 3000
    assert "Opening." in sent.text
    assert "zeppelin" in app.keeper.recall(app.body(), api, {"query": "zeppelin"}, conversation="chat")


def test_an_open_background_call_causes_no_run_of_useless_cuts():
    config = {"delta_star": 600, "facts": {"units": "Use metric units."}, "policies": TIGHT["policies"]}
    app = App("responses", config, model="unlisted")
    app.say("Render it.")
    app.history.insert(
        -1, {"type": "function_call", "call_id": "slow", "name": "render", "arguments": "{}", "async": True}
    )
    app.chat(90)
    assert len(app.cuts()) <= 3


def test_turning_thinking_off_after_a_cut_inside_a_loop_is_not_refused():
    app = App("messages")
    app.provider.thinking = True
    app.say(TASK, app.calls(("read", {})))
    while not app.cuts():
        app.answer([prose(150, len(app.sent))], app.calls(("read", {})))
    app.answer(["Short."])
    app.fields = {"thinking": {"type": "disabled"}}
    app.say("Thanks.")
    assert app.report.cut == "thinking was turned off"


def test_nothing_is_put_ahead_of_the_providers_summary_once_the_app_drops_what_it_covers():
    app = App("messages")
    app.chat(10)
    summary = {
        "role": "assistant",
        "content": [{"type": "compaction", "content": "So far.", "signature": "s"}],
    }
    app.history[-1] = summary
    app.keeper.prepare(request("messages", [*app.history, user("Go on.")]), "messages", conversation="chat")
    app.history = [summary]
    assert app.say("Go on.").items[0] == summary
