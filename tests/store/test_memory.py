import tracemalloc

import pytest

from ctxkeeper.errors import ConfigError
from ctxkeeper.store import open_store
from ctxkeeper.store.base import UNNAMED, Record


@pytest.fixture
def small():
    return open_store("memory://?size=200kB")


def flood(store, numbers):
    for number in numbers:
        store.write(
            store.open(f"other {number}").token, f"kind {number}", [Record(f"{number:032}", bytes(300))]
        )
        store.write(UNNAMED, f"kind {number}", [Record(f"{number:032}", bytes(300), f"{number:032}")])


def test_what_is_allocated_stays_within_the_size(small):
    tracemalloc.start()
    try:
        flood(small, range(3_000))
        allocated, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 100_000 < allocated < 240_000


def test_eviction_spares_pins_and_histories(small):
    pinned = small.change_pins("pinned", lambda _: "pins")
    small.write(pinned.token, "kind", [Record("key", b"x")])
    small.append_history("session", 0, ["item"])
    small.open("idle")
    flood(small, range(500))
    assert small.read(pinned.token, "kind") == []
    assert (small.open("pinned"), small.history("session"), small.find("idle")) == (pinned, ["item"], None)


def test_a_session_outlasts_the_traffic_during_its_first_turn(small):
    token = small.open("session").token
    assert small.history("session") == []
    flood(small, range(500))
    small.append_history("session", 0, ["item"], token)
    assert small.history("session") == ["item"]


def test_what_is_read_outlasts_what_is_not(small):
    small.write(UNNAMED, "kind", [Record("read", b"x"), Record("unread", b"x")])
    for number in range(500):
        small.read(UNNAMED, "kind", ["read"])
        flood(small, [number])
    assert small.read(UNNAMED, "kind") == [Record("read", b"x")]


def test_a_conversation_larger_than_the_store_keeps_its_token_and_newest_records(small):
    token = small.open("a").token
    small.write(token, "kind", [Record(str(number), bytes(10_000)) for number in range(100)])
    assert small.open("a").token == token
    assert [record.key for record in small.read(token, "kind", ["0", "99"])] == ["99"]


@pytest.mark.parametrize(
    "option", ["size=lots", "size=256", "size=", "size=-1MB", "sise=1MB", "size=1MB&x=1"]
)
def test_a_bad_option_is_explained(option):
    with pytest.raises(ConfigError, match="size=256MB"):
        open_store(f"memory://?{option}")
