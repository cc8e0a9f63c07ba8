"""The invariants, over generated conversations in all three formats."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st

import ctxkeeper
from tests.core.app import LEXICAL, App, prose, user
from tests.support import contract
from tests.support.provider import tool_results

sizes = st.sampled_from([3, 30, 120, 400])
steps = st.one_of(
    st.tuples(st.just("say"), sizes, sizes),
    st.tuples(st.just("say"), sizes, sizes),
    st.tuples(
        st.just("loop"),
        st.lists(
            st.lists(st.sampled_from([5, 150, 600, 4000]), min_size=1, max_size=3), min_size=1, max_size=5
        ),
    ),
    st.tuples(st.just("pin"), st.sampled_from(["plan", "diet"])),
    st.tuples(st.just("forget"), st.sampled_from(["plan", "diet"])),
    st.tuples(
        st.sampled_from(["retry", "regenerate", "unanswered", "restart", "system", "trim", "instruct"])
    ),
    st.tuples(st.just("edit"), st.integers(1, 6)),
)


class Driver:
    """Plays steps as an app would, and checks every request."""

    def __init__(self, api, delta_star, budget, is_named, thinking):
        config = {"delta_star": delta_star, "max_prompt_tokens": budget, "policies": LEXICAL}
        self.app = App(api, config, name="chat" if is_named else None, system="Be brief.")
        self.app.provider.thinking = thinking
        self.delta_star, self.budget = delta_star, budget
        self.facts, self.retired, self.turn_starts = {}, set(), []
        self.may_fork = False
        self.count = 0

    def send(self, reply="Noted.", keep=True):
        app = self.app
        app.facts = dict(self.facts)
        earlier = app.sent[-1] if app.sent else None
        sent = app.send(reply, keep=keep)
        assert not app.report.degraded
        assert app.report.max_prompt_tokens == self.budget
        assert sent.tokens <= self.budget
        for key, value in self.facts.items():
            assert (sent.distance(value) or self.budget) <= self.delta_star, key
            assert app.report.fact(key).in_reach
        assert not any(value in sent.text for value in self.retired)
        assert app.history[self.turn_starts[-1]]["content"] in sent.text
        if earlier and not (self.may_fork or app.report.cut):
            assert contract.extends(app.api, earlier.body, sent.body)
            assert set(sent.dropped) <= set(earlier.dropped) or app.api == "messages"
        self.may_fork = False

    def ask(self, words):
        self.count += 1
        self.turn_starts.append(len(self.app.history))
        self.app.history.append(user(f"Question {self.count}: {prose(words, self.count)}"))

    def say(self, asked, answered):
        self.ask(asked)
        self.send(prose(answered, -self.count))

    def loop(self, rounds):
        self.ask(10)
        for outputs in rounds:
            reply = self.app.calls(
                *(
                    ("write", {"path": f"f{n}", "text": prose(min(words, 200))})
                    for n, words in enumerate(outputs)
                )
            )
            self.send(reply)
            results = {
                call.id: prose(words, words) for call, words in zip(reply.tool_calls, outputs, strict=True)
            }
            self.app.history += tool_results(self.app.api, results)
        self.send("Finished.")

    def pin(self, key):
        self.count += 1
        self.facts[key] = f"The {key} is number {self.count}, for now."

    def forget(self, key):
        if key in self.facts:
            self.retired.add(self.facts.pop(key))
            self.say(3, 3)

    def retry(self):
        self.ask(20)
        self.send(keep=False)
        first = self.app.last.body
        self.send()
        assert self.app.last.body == first or self.app.report.cut

    def unanswered(self):
        self.ask(20)
        self.send(keep=False)
        self.say(10, 10)

    def regenerate(self):
        if self.turn_starts:
            del self.app.history[self.turn_starts[-1] + 1 :]
            self.may_fork = True
            self.send("Another try.")

    def edit(self, turns_back):
        if len(self.turn_starts) >= turns_back:
            del self.app.history[self.turn_starts[-turns_back] :], self.turn_starts[-turns_back:]
            self.may_fork = True
            self.say(20, 20)

    def instruct(self):
        self.ask(10)
        self.app.history.append({"role": "system", "content": f"Operator note {self.count}."})
        self.send()

    def restart(self):
        self.app.restart()
        self.may_fork = True

    def system(self):
        self.app.system = f"Be brief. It is now minute {self.count}."
        self._app_invalidates_its_thinking()

    def trim(self):
        if len(self.turn_starts) > 2:
            dropped = self.turn_starts[1]
            del self.app.history[:dropped]
            self.turn_starts = [start - dropped for start in self.turn_starts[1:]]
            self._app_invalidates_its_thinking()

    def _app_invalidates_its_thinking(self):
        self.may_fork = True
        if self.app.api == "messages":
            for message in self.app.history:
                if message["role"] == "assistant":
                    message["content"] = [
                        block for block in message["content"] if block["type"] != "thinking"
                    ]


@settings(max_examples=120)
@given(
    api=st.sampled_from(contract.APIS),
    limits=st.sampled_from([(400, 2500), (1000, 4000), (2048, 12000)]),
    is_named=st.booleans(),
    thinking=st.booleans(),
    script=st.lists(steps, min_size=8, max_size=30),
)
def test_every_request_is_valid_within_budget_append_only_and_holds_the_facts(
    api, limits, is_named, thinking, script
):
    driver = Driver(api, *limits, is_named, thinking)
    for name, *arguments in script:
        getattr(driver, name)(*arguments)


@given(
    api=st.sampled_from(contract.APIS),
    turns=st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=6),
)
def test_with_nothing_to_do_the_request_leaves_as_it_came(api, turns):
    app = App(api, None, name=None)
    app.provider.thinking = True
    for text in turns:
        app.history.append(user(text))
        body = copy.deepcopy(app.body())
        assert app.send().body == body
        assert app.report.outcome == "unchanged"
        app.restart()


@given(
    api=st.sampled_from(contract.APIS),
    hiding=st.lists(st.sampled_from(["message", "pin", "system"]), min_size=2, max_size=4),
    order=st.lists(st.integers(0, 3), min_size=20, max_size=50),
    is_named=st.booleans(),
)
@settings(max_examples=25)
def test_conversations_that_read_the_same_never_see_each_other(api, hiding, order, is_named):
    keeper = ctxkeeper.Keeper({"delta_star": 400, "max_prompt_tokens": 1500, "policies": LEXICAL})
    apps = [App(api, keeper=keeper, name=f"user-{n}" if is_named else None) for n in range(len(hiding))]
    for n in (n % len(apps) for n in order):
        app, secret = apps[n], f"SECRET{n}X"
        app.system = f"Code {secret}." if hiding[n] == "system" else "Be brief."
        app.facts = {"code": f"{secret} {len(app.sent) // 3}"} if hiding[n] == "pin" else None
        is_telling = hiding[n] == "message" and len(app.sent) == 1
        app.say(
            f"My code is {secret}." if is_telling else f"What is my code? {prose(20, len(app.sent))}",
            prose(120),
        )
        assert not any(f"SECRET{other}X" in app.last.text for other in range(len(apps)) if other != n)
