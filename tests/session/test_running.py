from hypothesis import given
from hypothesis import strategies as st

from ctxkeeper.session.running import Running


def counter():
    read = []

    def advance(total, items):
        read.extend(items)
        return total + sum(item["n"] for item in items)

    return Running(0, advance), read


@given(st.lists(st.tuples(st.integers(0, 8), st.lists(st.integers(), max_size=4)), max_size=10))
def test_it_agrees_with_a_fresh_count_however_the_history_is_cut_back_and_extended(steps):
    (running, _), history = counter(), []
    for kept, added in steps:
        history = [*history[:kept], *({"n": n} for n in added)]
        assert running.of(history) == sum(item["n"] for item in history)


def test_a_growing_history_is_read_once():
    running, read = counter()
    history = [{"n": n} for n in range(20)]
    for end in range(21):
        running.of(history[:end])
    assert read == history
