"""When vectors are made, where they are kept, and what happens when they cannot be."""

import gc
import os
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxkeeper import ConfigError, StoreError
from ctxkeeper.retrieval import backends, dense, models
from ctxkeeper.retrieval.passages import Passage
from ctxkeeper.retrieval.worker import Worker
from ctxkeeper.store.base import Shelf
from tests.retrieval.chats import WordEmbedder, ask, filler, keeper, recalled, request, said, tool_use, user

CAR = "The hatchback is parked behind the bakery."
HISTORY = [*said(CAR), *filler(40)]
QUESTION = "Where did I leave an automobile?"  # only the embedder connects it with the car


def passages_embedded(embedder):
    return Counter(text for text in embedder.texts if text.startswith(("Part", "The hatch")))


def test_a_small_backlog_is_embedded_within_the_turn():
    prepared = ask(keeper(embedder=WordEmbedder()), HISTORY, QUESTION, warm=False)
    assert CAR in recalled(prepared)
    assert not prepared.report.degraded


def test_a_large_backlog_is_searched_by_words_and_reported_while_the_worker_embeds(monkeypatch):
    monkeypatch.setattr(dense, "SMALL_BACKLOG", 100)
    words, release = WordEmbedder(), threading.Event()

    def held_back(texts):
        if CAR in texts:
            release.wait(30)
        return words(texts)

    slow = keeper(embedder=held_back)
    prepared = ask(slow, HISTORY, "Where did I say the bakery was?", warm=False)
    release.set()
    assert CAR in recalled(prepared)
    assert "not yet complete" in prepared.report.degraded[0]
    prepared = ask(slow, HISTORY, QUESTION)
    assert CAR in recalled(prepared)
    assert not prepared.report.degraded


def test_only_a_question_waits_for_what_the_background_is_behind_with(monkeypatch):
    monkeypatch.setattr(Worker, "_run", lambda worker: None)  # its jobs stay queued
    embedder = WordEmbedder()
    one = keeper(embedder=embedder)
    start = filler(10, 1)
    ask(one, start, "Go on.")
    history = [*start, *HISTORY]
    one.prepare(request([*history, user("Go."), *tool_use("a", "f", "{}", "Done.")]))  # searches nothing

    prepared = ask(one, history, "Tell me more about glaciers and their funding.", warm=False)
    assert CAR not in embedder.texts
    assert "not yet complete" in prepared.report.degraded[0]
    prepared = ask(one, history, QUESTION, warm=False)
    assert CAR in recalled(prepared)
    assert not prepared.report.degraded


def test_a_turn_embeds_the_distant_text_that_it_brought_itself():
    prepared = ask(keeper(embedder=WordEmbedder()), HISTORY, "Fetch an automobile, now.", warm=False)
    assert CAR in recalled(prepared)
    assert not prepared.report.degraded


def test_a_turn_catches_up_after_the_embedder_failed_during_warm(monkeypatch):
    monkeypatch.setattr(Worker, "submit", lambda worker, job: None)
    embedder = WordEmbedder()
    one = keeper(embedder=embedder)
    ask(one, filler(1), "Hello?")
    embedder.error = OSError()
    one.warm(request([*HISTORY, user("Fetch an automobile, now.")]))
    embedder.error = None
    prepared = ask(one, HISTORY, "Fetch an automobile, now.", warm=False)
    assert CAR in recalled(prepared)
    assert not prepared.report.degraded


def test_a_failure_on_the_query_is_reported_even_if_the_next_call_works():
    words = WordEmbedder()

    def fussy(texts):
        return 1 / 0 if texts == ["And what about it?"] else words(texts)

    prepared = ask(keeper(embedder=fussy), HISTORY, "And what about it?")
    assert "ZeroDivisionError" in prepared.report.degraded[0]


def test_a_one_shot_request_is_never_embedded():
    embedder = WordEmbedder()
    keeper(embedder=embedder).prepare(request([user("A long document. " * 2_000)]), "chat")
    assert not embedder.texts


def test_forks_edits_and_trimmed_histories_embed_nothing_twice():
    embedder = WordEmbedder()
    one = keeper(embedder=embedder)
    edited = [*HISTORY[:10], *said("Something else."), *HISTORY[10:]]
    for history in (HISTORY, HISTORY[2:], edited, HISTORY):
        ask(one, history, QUESTION)
    assert max(passages_embedded(embedder).values()) == 1


def test_an_edited_message_is_recalled_as_it_now_stands():
    one = keeper(embedder=WordEmbedder())
    ask(one, HISTORY, QUESTION, conversation="c")
    moved = "The hatchback is at the station."
    block = recalled(ask(one, [*said(moved), *HISTORY[2:]], QUESTION, conversation="c"))
    assert moved in block
    assert "bakery" not in block


def test_a_restart_reads_its_vectors_and_another_embedder_does_not(tmp_path, monkeypatch):
    store = f"sqlite:///{tmp_path}/chats.db"
    ask(keeper(store=store, embedder=WordEmbedder()), HISTORY, "Hello?", conversation="c")
    monkeypatch.setattr(dense, "SMALL_BACKLOG", 100)
    same = WordEmbedder()
    assert CAR in recalled(
        ask(keeper(store=store, embedder=same), HISTORY, QUESTION, warm=False, conversation="c")
    )
    assert not passages_embedded(same)

    other = WordEmbedder()
    prepared = ask(
        keeper(store=store, embedder=lambda texts: -other(texts)), HISTORY, QUESTION, conversation="c"
    )
    assert CAR in recalled(prepared)
    assert CAR in other.texts


def test_vectors_that_an_outage_kept_from_the_store_are_saved_afterwards(tmp_path, monkeypatch):
    store = f"sqlite:///{tmp_path}/chats.db"
    one, write = keeper(store=store, embedder=WordEmbedder()), Shelf.write

    def refuse_vectors(shelf, kind, records):
        if kind.startswith("vectors"):
            raise StoreError("down")
        write(shelf, kind, records)

    with monkeypatch.context() as patch:
        patch.setattr(Shelf, "write", refuse_vectors)
        assert "could not keep vectors" in ask(one, HISTORY, "Hello?", conversation="c").report.degraded[0]
    assert not ask(one, HISTORY, "Hello again?", conversation="c").report.degraded
    restarted = WordEmbedder()
    ask(keeper(store=store, embedder=restarted), HISTORY, QUESTION, conversation="c")
    assert not passages_embedded(restarted)


def test_deleting_a_conversation_frees_its_passages():
    def copies():
        gc.collect()
        return sum(isinstance(found, Passage) and "Zanzibar" in found.text for found in gc.get_objects())

    one = keeper(embedder=WordEmbedder())
    ask(one, [*said("I hid it in Zanzibar."), *filler(40)], "Hello?", conversation="c")
    assert copies() == 1
    one.delete("c")
    assert copies() == 0


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_failing_embedder_leaves_words_and_then_recovers(is_loaded, caplog):
    embedder = WordEmbedder()
    one = keeper(embedder=embedder)
    if is_loaded:
        ask(one, filler(20, 5), "Hello?")
    embedder.error = RuntimeError("secret chat text")
    prepared = ask(one, HISTORY, "Where did I say the bakery was?")
    assert CAR in recalled(prepared)
    assert "(RuntimeError), so retrieval is lexical only" in prepared.report.degraded[0]
    assert "secret" not in caplog.text + prepared.report.degraded[0]

    embedder.error = None
    prepared = ask(one, HISTORY, QUESTION, warm=False)
    assert CAR in recalled(prepared)
    assert not prepared.report.degraded


@pytest.mark.parametrize("output", [[1.0, 2.0], [[float("nan")]], [[]], None])
def test_an_embedder_with_the_wrong_output_is_told_what_to_return(output):
    prepared = ask(keeper(embedder=lambda texts: output), HISTORY, QUESTION)
    assert "it must return" in prepared.report.degraded[0]


def test_a_download_has_a_time_limit_and_is_tried_again(monkeypatch):
    attempts, release = [], threading.Event()

    def fetch(name):
        attempts.append(name)
        if len(attempts) == 1:
            release.wait(30)
            raise OSError
        return ["tokenizer", "model"]

    monkeypatch.setattr(backends, "fetch_onnx", fetch)
    monkeypatch.setattr(backends, "open_onnx", lambda *files: WordEmbedder())
    monkeypatch.setattr(models, "_named_embedder", models._named_embedder.__wrapped__)
    monkeypatch.setattr(models, "RETRY_SECONDS", 0)
    one = keeper(load_timeout=0.05)
    assert "still loading" in ask(one, HISTORY, "Hello?").report.degraded[0]
    release.set()
    assert any(CAR in recalled(ask(one, HISTORY, f"{QUESTION} {number}")) for number in range(100))
    assert len(attempts) == 2


def test_a_cached_model_needs_no_network(monkeypatch):
    import huggingface_hub

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda name, file: f"/cache/{file}")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None, raising=False)
    assert backends.fetch_onnx("some/model") == ["/cache/tokenizer.json", "/cache/onnx/model_quantized.onnx"]


def test_a_reranker_decides_among_the_matches_and_may_fail():
    history = [
        *said("The locker code was 1111."),
        *filler(5),
        *said("The locker code was 2222."),
        *filler(20, 1),
    ]

    def quoted(reranker):
        one = keeper(delta_star=400, embedder=False, reranker=reranker, max_tokens=55)
        prepared = ask(one, history, "What was my locker code?")
        return recalled(prepared), prepared.report.degraded

    for code in ("1111", "2222"):
        assert code in quoted(lambda query, texts, code=code: [code in text for text in texts])[0]
    block, degraded = quoted(lambda query, texts: 1 / 0)
    assert "locker code" in block
    assert "The reranker failed (ZeroDivisionError)" in degraded[0]


@pytest.mark.parametrize("choice", [3, "./no/such/folder", ["a"], True])
def test_a_bad_model_choice_is_refused_when_the_config_is_read(choice):
    with pytest.raises(ConfigError, match="embedder"):
        keeper(embedder=choice)


def test_a_model_that_needs_the_extra_says_so(monkeypatch):
    monkeypatch.setattr("ctxkeeper.retrieval.choices.find_spec", lambda name: None)
    with pytest.raises(ConfigError, match="needs sentence-transformers"):
        keeper(embedder="intfloat/e5-small-v2")


def test_a_query_is_embedded_once_and_to_the_same_effect_with_or_without_a_second_thread(monkeypatch):
    embed, threads = models.Embedding.embed, []

    def watched(model, texts, *, is_query=False):
        threads.extend([threading.current_thread().name] * is_query)
        return embed(model, texts, is_query=is_query)

    def no_more_threads(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(models.Embedding, "embed", watched)
    monkeypatch.setattr(Worker, "submit", lambda worker, job: None)  # so that it is never busy
    beside, alone = keeper(), keeper()
    for one in (beside, alone):
        ask(one, HISTORY, QUESTION, conversation="warming")
    threads.clear()
    first = ask(beside, HISTORY, QUESTION)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", no_more_threads)
        second = ask(alone, HISTORY, QUESTION)
    assert threads == ["ctxkeeper-query", threading.current_thread().name]
    assert CAR in recalled(first)
    assert first.request == second.request
    assert not second.report.degraded


def test_turns_that_overlap_each_get_their_own_querys_vector():
    one = keeper()
    cases = [(CAR, QUESTION), ("Our spaniel sleeps beside the stove.", "Where did a dog nap?")] * 8
    cases = [
        (fact, [*said(fact), *filler(30, seed)], question) for seed, (fact, question) in enumerate(cases)
    ]
    for _, history, question in cases:
        one.warm(request([*history, user(question)]))
    with ThreadPoolExecutor(8) as pool:
        blocks = pool.map(lambda case: recalled(ask(one, *case[1:], warm=False)), cases)
    assert all(fact in block for (fact, *_), block in zip(cases, blocks, strict=True))


FORK_THEN_EXIT = """
import os, sys
from tests.retrieval.chats import *
one = keeper()
ask(one, filler(20), "What did you say about fossils?")
ask(one, filler(1_500, 1), "Hello?", warm=False)  # leaves the worker busy
if os.fork() == 0:
    prepared = ask(one, [*said("My locker code is 4821."), *filler(20, 2)], "What is my locker code?")
    print("4821" in recalled(prepared), flush=True)
    sys.exit()
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_forks_and_exits_cleanly_while_the_worker_is_busy():
    done = subprocess.run([sys.executable, "-c", FORK_THEN_EXIT], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr


def test_reading_a_config_does_not_import_numpy():
    code = "import sys, ctxkeeper; ctxkeeper.Keeper(); print({'numpy', 'faiss'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


EXIT_AT_ONCE = """
import threading
from tests.retrieval.chats import *
stuck = keeper(embedder=lambda texts: threading.Event().wait() if len(texts) > 1 else [[1.0]])
for seed, one in enumerate([stuck, keeper(), keeper(), keeper()]):
    one.prepare(request([*filler(600, seed), user("Go."), *tool_use("a", "f", "{}", "Done.")]), "chat")
"""


def test_a_process_exits_cleanly_while_models_load_embed_or_hang():
    done = subprocess.run([sys.executable, "-c", EXIT_AT_ONCE], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


EXIT_IN_MID_TURN = """
import itertools, threading
from tests.retrieval.chats import *
one, under_way = keeper(), threading.Barrier(4)

def serve(seed):
    history = filler(20, seed)
    ask(one, history, "Hello?")
    under_way.wait()
    for turn in itertools.count():
        ask(one, history, f"What about the fossils and glaciers of {turn}? " * 4, warm=False)

for seed in range(3):
    threading.Thread(target=serve, args=[seed], daemon=True).start()
under_way.wait()
"""


def test_a_process_exits_cleanly_while_a_servers_threads_are_in_mid_turn():
    done = subprocess.run(
        [sys.executable, "-c", EXIT_IN_MID_TURN], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
