"""What every store promises, checked on memory, SQLite and PostgreSQL."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from ctxkeeper.errors import ConflictError, FactError
from ctxkeeper.store.base import UNNAMED, Record

AWKWARD = [
    "",
    "007",
    "7",
    "a\0b",
    "a\0c",
    "\ud83d",
    "\ud83d\ude00",
    "😀",
    "A",
    "a",
    "a ",
    "%",
    "'); DROP TABLE x;--",
]


def test_a_conversation_keeps_its_token_until_it_is_deleted(store):
    first = store.open("a")
    assert store.open("a") == store.find("a") == first
    assert store.open("b").token != first.token
    assert store.delete("a")
    assert not store.delete("a")
    assert store.find("a") is None
    assert store.open("a").token != first.token


def test_looking_creates_nothing(store):
    assert (store.find("a"), store.history("a"), store.conversations()) == (None, [], [])


def test_any_text_is_a_name_a_pin_and_an_item(store):
    texts = [*AWKWARD, random.Random(0).randbytes(50_000).hex()]
    for text in texts:
        store.change_pins(text, lambda _, text=text: text)
        store.append_history(text, 0, [text])
    assert [(store.open(text).pins, store.history(text)) for text in texts] == [
        (text, [text]) for text in texts
    ]
    assert sorted(listing.name for listing in store.conversations()) == sorted(texts)


def test_any_text_is_a_key_and_any_bytes_are_a_value(store):
    written = [Record(text, bytes(range(256)), text) for text in AWKWARD]
    store.write(UNNAMED, "kind\0", written)
    assert sorted(store.read(UNNAMED, "kind\0", AWKWARD)) == sorted(written)


def test_the_empty_name_is_not_the_unnamed_conversation(store):
    store.write(UNNAMED, "kind", [Record("key", b"kept")])
    assert not store.delete("")
    assert store.open("").token != UNNAMED
    assert store.delete("")
    assert store.read(UNNAMED, "kind") == [Record("key", b"kept")]


def test_the_first_writer_of_a_key_and_variant_wins(store):
    token = store.open("a").token
    store.write(token, "kind", [Record("key", b"first"), Record("key", b"also")])
    store.write(token, "kind", [Record("key", b"second"), Record("key", b"other", "variant")])
    assert sorted(store.read(token, "kind", ["key", "key", "missing"])) == [
        Record("key", b"first"),
        Record("key", b"other", "variant"),
    ]


def test_conversations_and_embedders_never_mix(store):
    tokens = [store.open("a").token, store.open("b").token, UNNAMED]
    places = [(token, kind) for token in tokens for kind in ("vector:one", "vector:two")]
    for token, kind in places:
        store.write(token, kind, [Record("same", f"{token}{kind}".encode())])
    for token, kind in places:
        assert store.read(token, kind) == [Record("same", f"{token}{kind}".encode())]
        assert store.kinds(token) == ["vector:one", "vector:two"]


def test_no_keys_and_thousands_of_keys(store):
    written = [Record(str(number), b"x") for number in range(2_300)]
    store.write(UNNAMED, "kind", [])
    store.write(UNNAMED, "kind", written)
    assert store.read(UNNAMED, "kind", []) == []
    assert sorted(store.read(UNNAMED, "kind", [str(number) for number in range(33_000)])) == sorted(written)


def test_a_delete_takes_everything_and_refuses_a_late_writer(store):
    old = store.change_pins("a", lambda _: "pins").token
    store.write(old, "kind", [Record("early", b"x")])
    store.append_history("a", 0, ["item"])
    store.delete("a")
    store.write(old, "kind", [Record("late", b"x")])
    with pytest.raises(ConflictError, match="deleted"):
        store.append_history("a", 0, ["late"], old)
    assert store.conversations() == []

    new = store.open("a")
    with pytest.raises(ConflictError, match="deleted"):
        store.append_history("a", 0, ["late"], old)
    assert (store.kinds(old), store.kinds(new.token), new.pins, store.history("a")) == ([], [], "", [])


def test_a_history_is_appended_only_at_its_end(store):
    store.append_history("a", 0, ["1", "2"])
    store.append_history("a", 2, [])
    for position in (0, 1, 3):
        with pytest.raises(ConflictError, match="has 2 items"):
            store.append_history("a", position, ["x"])
    store.append_history("a", 2, ["3"], store.open("a").token)
    assert (store.history("a"), store.history("a", 2), store.history("a", 9)) == (["1", "2", "3"], ["3"], [])


def test_a_refused_change_leaves_the_pins_as_they_were(store):
    def refuse(_):
        raise FactError("No.")

    store.change_pins("a", lambda _: "kept")
    with pytest.raises(FactError):
        store.change_pins("a", refuse)
    assert store.change_pins("a", lambda pins: pins + "!").pins == "kept!"


def test_threads_lose_no_pin_and_interleave_no_turn(store):
    def work(number):
        store.change_pins("a", lambda pins: f"{pins} {number}")
        while True:
            try:
                return store.append_history("a", len(store.history("a")), [f"{number}?", f"{number}!"])
            except ConflictError:
                continue

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(work, range(24)))
    history = store.history("a")
    assert sorted(map(int, store.open("a").pins.split())) == list(range(24))
    assert sorted(int(item[:-1]) for item in history[::2]) == list(range(24))
    assert history[1::2] == [item.replace("?", "!") for item in history[::2]]


def test_listing_puts_the_last_used_first(store):
    store.append_history("a", 0, ["1", "2"])
    store.open("b")
    store.open("a")
    store.find("b")
    first, second = store.conversations()
    assert (first.name, first.history_items, second.name, second.history_items) == ("a", 2, "b", 0)
    assert first.created <= second.created <= first.used


def test_pruning_goes_by_last_use_and_unnamed_records_by_their_own_age(store, monkeypatch):
    with monkeypatch.context() as patch:
        last_week = time.time() - 7 * 86_400
        patch.setattr(time, "time", lambda: last_week)
        tokens = [store.change_pins(f"old {number}", lambda _: "pins").token for number in range(25)]
        resumed = store.open("resumed").token
        for token in (UNNAMED, resumed, tokens[0]):
            store.write(token, "kind", [Record(str(number), b"old") for number in range(600)])
    store.open("resumed")
    store.write(UNNAMED, "kind", [Record("new", b"new")])

    assert store.prune(timedelta(days=8)) == 0
    assert store.prune(timedelta(days=6)) == 25
    assert [listing.name for listing in store.conversations()] == ["resumed"]
    assert (len(store.read(resumed, "kind")), store.kinds(tokens[0])) == (600, [])
    assert store.read(UNNAMED, "kind") == [Record("new", b"new")]


def test_random_operations_agree_with_plain_dicts(store):
    rng = random.Random(5)
    tokens, records = [], {}
    for step in range(400):
        name, key = rng.choice("abc"), rng.choice("xyz")
        if rng.random() < 0.1:
            if found := store.find(name):
                del records[found.token]
            assert store.delete(name) == bool(found)
            continue
        tokens.append(store.open(name).token)
        records.setdefault(tokens[-1], {})
        token = rng.choice(tokens[-8:])
        store.write(token, "kind", [Record(key, b"%d" % step)])
        records.get(token, {}).setdefault(key, b"%d" % step)
        assert {record.key: record.value for record in store.read(token, "kind")} == records.get(token, {})
