"""The tasks, their grading, the filler and where the facts land."""

import itertools
import json
import random

import pytest

from benchmarks.calibration import count, solve
from ctxkeeper.calibration import scenes
from ctxkeeper.calibration.filler import from_transcript, small_talk
from ctxkeeper.calibration.tasks import TASKS, Draw
from ctxkeeper.errors import CtxKeeperError

BUILDER = scenes.Builder(0, small_talk, count)
BY_NAME = {task.name: task for task in TASKS}
each_task = pytest.mark.parametrize("task", TASKS, ids=BY_NAME)


def texts(scene, probe):
    return [*itertools.chain(*scene.exchanges), probe.item.question]


@each_task
def test_every_answer_follows_from_the_text_even_among_many_of_its_kind(task):
    for plan in scenes.sweep(6000, rounds=2)[::5]:
        scene = BUILDER.build(plan, [task])
        assert len({probe.item.question for probe in scene.probes}) == len(scene.probes) > 15
        for probe in scene.probes:
            assert solve(texts(scene, probe))[0] == probe.item.answer


@each_task
def test_a_reply_is_right_only_with_the_answer_and_no_other_candidate(task):
    for seed in range(20):
        item = task.make(Draw(str(seed)))
        everything = " ".join(itertools.chain(*item.exchanges))
        assert task.grade(item, item.answer)
        assert task.grade(item, f"**{item.answer.upper()}**. You asked: {item.question}")
        assert not task.grade(item, f"{item.answer}, or else: {everything}")
        assert not task.grade(item, f"{item.answer}7")
        assert not task.grade(item, item.question)


def test_an_instruction_is_obeyed_only_by_starting_with_the_word():
    task = BY_NAME["instruction"]
    item = task.make(Draw("1"))
    assert not task.grade(item, f"Sleep well. {item.answer}")


def test_a_number_may_have_a_thousands_separator():
    task = BY_NAME["exact string"]
    item = task.make(Draw("1"))
    assert task.grade(item, f"It is {int(item.answer):,}.")


def test_the_both_ends_question_also_opens_the_conversation():
    tasks = [BY_NAME["key-value, asked at both ends"], BY_NAME["key-value"]]
    plan = scenes.Plan("two", 2000, [(500, "distance"), (900, "distance")], 0)
    scene = BUILDER.build(plan, tasks)
    both, one = (probe.item.question for probe in scene.probes)
    assert both in scene.exchanges[0][0]
    assert one not in str(scene.exchanges)


@pytest.mark.parametrize("context", [1500, 3000, 40_000])
def test_facts_land_where_they_were_planned_and_are_recorded_where_they_are(context):
    for plan in scenes.sweep(context, rounds=2):
        scene = BUILDER.build(plan, TASKS)
        for probe, (planned, _) in zip(scene.probes, plan.slots, strict=True):
            assert probe.distance == pytest.approx(solve(texts(scene, probe))[1], rel=0.06, abs=20)
            assert probe.distance == pytest.approx(planned, rel=0.04, abs=150)
            assert probe.length == pytest.approx(plan.length, rel=0.04, abs=100)


def test_every_length_has_facts_at_the_same_two_distances():
    plans = scenes.sweep(32_000, rounds=3)
    fixed = {tuple(distance for distance, kind in plan.slots if kind == "length") for plan in plans}
    assert fixed == {(120, 300)}
    assert len({plan.length for plan in plans}) == 5


def test_the_seed_alone_decides_a_conversation():
    def scene(seed):
        return scenes.Builder(seed, small_talk, count).build(scenes.sweep(3000, 1)[0], TASKS).exchanges

    assert scene(1) == scene(1) != scene(2)


def test_small_talk_is_varied_and_holds_no_candidate_answer():
    talk = list(itertools.islice(small_talk(random.Random(0)), 1000))
    assert len({question for question, _ in talk[:75]}) == 75
    for task in TASKS:
        item = task.make(Draw("1"))
        assert task.grade(item, f"{item.answer} {talk}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_transcript_becomes_alternating_filler_without_its_system_prompt(tmp_path, encoding):
    call = {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Secret rules."},
        {"role": "user", "content": "Open the café file."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "a line of output\n" * 400},
        {"role": "assistant", "content": "It is long."},
    ]
    (tmp_path / "chat.json").write_text(json.dumps(messages), encoding=encoding)
    filler, _ = from_transcript(tmp_path / "chat.json")
    scene = scenes.Builder(0, filler, count).build(scenes.sweep(30_000, 1)[0], TASKS)
    said = list(itertools.chain(*scene.exchanges))
    assert all(text.strip() for text in said)
    assert all(words in str(said) for words in ("café", "a line of output", "It is long."))
    assert "Secret" not in str(said)
    assert scene.probes[0].length == pytest.approx(30_000, rel=0.03)


def test_a_transcript_with_nothing_said_is_refused(tmp_path):
    (tmp_path / "chat.json").write_text('[{"role": "user", "content": " "}]')
    with pytest.raises(CtxKeeperError, match="no conversation"):
        from_transcript(tmp_path / "chat.json")
