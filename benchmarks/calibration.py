"""Whether `ctxkeeper calibrate` names the right cause, and its interval holds Δ*, on simulated models.

    python -m benchmarks.calibration [--seeds 100] [--context 8000] [--quick]

A simulated model sees only the request. It solves the task from the text, counts the distance with its
own tokenizer, and then answers rightly with the probability that its recall curve gives.
"""

import argparse
import math
import random
import re
import statistics
import tempfile
from collections import Counter
from functools import lru_cache
from types import SimpleNamespace

import openai
import tiktoken

from ctxkeeper.calibration import Calibration

PER_MESSAGE = 4

# Each question's pattern, and the chain of patterns that answers it. `{0}` and `{1}` are the question's
# own groups, and `{last}` is what the step before found.
SOLUTIONS = {
    r"What is (.+ code)\?": [r"{0} is (\d+)"],
    r"Give me one short tip for (.+)\.": [r"Whenever I ask about {0}, start your reply with the word (\w+)"],
    r"What colour is (.+)\?": [r"{0} is (\w+)"],
    r"Which database did we decide on for (.+)\?": [r"We have decided on (\w+) for {0}"],
    r"What was the root cause of (\w+)'s (.+)\?": [
        r"The (\w+) caused {0}'s [\w ]+\. That [\w ]+ led to {0}'s {1}"
    ],
    r"Which table does (\w+)": [r"def {0}\(\): return (\w+)", r'def {last}\(\): return read\("(\w+)'],
    r"Which room is (.+) in now": [r"{0} has moved again, to room (\d+)"],
    r"Which city did (.+) go to": [r"{0} is in crate (\d+)", r"Crate {last} went to (\w+)"],
    r"Start at node (\d+)": [r"Node {0} links to (\d+)", r"Node {last} links to (\d+)"],
    r"the second name that you suggested for (.+?)\?": [r"(?<={0}\.\n)How about \w+\?\n.+\nHow about (\w+)"],
    r'What is the value of the key (".+")': [r"{0}: (\d+)"],
}


@lru_cache(maxsize=20_000)
def count(text):
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


def solve(texts):
    """The answer to the last question, and the distance of its newest evidence; or None."""
    whole = "\n".join(texts)
    # A policy's text may precede the question in its message, or follow in a message of its own.
    last_line = next(text for text in reversed(texts) if not text.endswith(">")).rpartition("\n")[2]
    for question, steps in SOLUTIONS.items():
        if not (asked := re.search(question, last_line)):
            continue
        last, start = "", len(whole)
        for step in steps:
            found = list(re.finditer(step.format(*map(re.escape, asked.groups()), last=last), whole))
            if not found:
                return None
            last, start = found[-1][1], min(start, found[-1].start())
        distance, behind = 0, len(whole) - start
        for text in reversed(texts):
            if behind <= 0:
                break
            distance += count(text[-behind:]) + PER_MESSAGE
            behind -= len(text) + 1
        return last, distance
    return None


class SimulatedModel:
    """`recall(distance, length)` is the probability of a right answer."""

    def __init__(self, recall, seed=0):
        self.recall, self.rng = recall, random.Random(seed)

    def reply(self, texts):
        length = sum(count(text) + PER_MESSAGE for text in texts)
        solved = solve(texts)
        is_right = solved and self.rng.random() < self.recall(solved[1], length)
        return (solved[0] if is_right else "I am not sure."), length


class SimulatedClient(openai.OpenAI):
    """Answers in process, which is some ten times quicker than through HTTP."""

    def __init__(self, model):
        super().__init__(api_key="none")
        self._model = model
        self.chat = SimpleNamespace(completions=SimpleNamespace(create=self._create))

    def with_options(self, **_):
        return self

    def _create(self, messages, **_):
        contents = [message["content"] for message in messages]
        text, length = self._model.reply([c if isinstance(c, str) else c[0]["text"] for c in contents])
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": length, "completion_tokens": 5}}


def ramp(tokens, knee, end, floor):
    return 0.95 - (0.95 - floor) * min(1, max(0, tokens - knee) / (end - knee))


def curves(context, knee):
    """Each simulated model's name, the effect that it has, and its recall."""
    return {
        "Knee, then a cliff": ("distance", lambda d, _: 0.95 if d <= knee else 0.2),
        "Knee, then a ramp": ("distance", lambda d, _: ramp(d, knee, context, 0.1)),
        "Knee, then exponential decay": ("distance", lambda d, _: 0.95 * math.exp(-max(0, d / knee - 1))),
        "U shape": ("middle", lambda d, n: 0.95 - 0.55 * 4 * d / n * (1 - d / n) if n > 400 else 0.95),
        "Length alone": ("length", lambda _, n: ramp(n, knee, context, 0.35)),
        "No decay": ("none", lambda *_: 0.9),
    }


def measure(name, context, seed, quick):
    """The true effect and knee of a simulated model, and the fit that calibrating it gives."""
    knee = context * random.Random(f"knee {seed}").uniform(0.08, 0.5)
    effect, recall = curves(context, knee)[name]
    client = SimulatedClient(SimulatedModel(recall, seed))
    with tempfile.TemporaryDirectory() as out:
        options = {"context": context, "seed": seed, "quick": quick, "remedies": False}
        return effect, knee, Calibration(client, "gpt-6-luna", out, **options).run().fit


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--context", type=int, default=8000)
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    print(
        "| Simulated model | Named rightly | Cannot tell | Named wrongly | Interval holds Δ* | Median high ÷ low |"
    )
    print("|---|---|---|---|---|---|")
    for name in curves(args.context, 1):
        tally, widths = Counter(), []
        for seed in range(args.seeds):
            effect, knee, fit = measure(name, args.context, seed, args.quick)
            tally["right" if fit.effect == effect else "unsure" if fit.effect is None else "wrong"] += 1
            low, high = fit.delta_star.low, fit.delta_star.high or math.inf
            tally["held"] += low <= knee <= high
            widths.append(high / max(low, 1))
        interval = f"{tally['held']} | {statistics.median(widths):.1f}" if effect == "distance" else " | "
        print(
            f"| {name} | {tally['right']} | {tally['unsure']} | {tally['wrong']} | {interval} |", flush=True
        )


if __name__ == "__main__":
    main()
