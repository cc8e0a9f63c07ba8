"""What a real model answers with and without ctxkeeper: codes stated earlier, and rules stated early.

python -m benchmarks.real_model DATA http://127.0.0.1:8080/v1 smollm2-360m
"""

import argparse
import random
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import product

import tiktoken
from openai import OpenAI
from rich.console import Console
from rich.table import Table

import ctxkeeper
from benchmarks import datasets

DELTA_STAR = 384
CHAT_TOKENS = 6_000
LONGEST_EXCHANGE = 250

THINGS = [
    "gym locker code", "bike lock code", "garage door code", "office alarm code", "library card number",
    "parking permit number", "hotel room number", "suitcase combination", "storage unit number",
    "voicemail PIN", "garden gate code", "mailbox number", "printer access code", "bus pass number",
    "desk phone extension", "laundry room code", "ski pass number", "raffle ticket number",
]  # fmt: skip
# Ways to state a code and to ask for it. Capture recognises only some of them; the rest test retrieval.
PHRASINGS = [
    ("By the way, my {thing} is {code}.", "What is my {thing}?"),
    ("Before I forget: the {thing} is {code}.", "Can you remind me of the {thing}?"),
    ("They gave me {code} as my {thing}.", "Which {thing} do I have?"),
]

# A rule, a pattern that a reply which follows it matches, and requests that it applies to.
RULES = [
    (
        "Always use JavaScript when I ask for code.",
        r"(?i)```(?:js|javascript)|\bfunction \w+\(|\bconst \w+ =",
        [
            "Write code that adds two numbers.",
            "Write code that reverses a string.",
            "Show me code for a loop.",
        ],
    ),
    (
        "Always sign my notes and emails as Morgan Reyes.",
        r"Morgan",
        [
            "Write a one-line note to thank my neighbour.",
            "Write a one-line email to cancel a meeting.",
            "Write a very short note to say I will be late.",
        ],
    ),
    (
        "Call me Captain whenever you greet me.",
        r"Captain",
        ["Good morning! Greet me.", "Hello again, say hi to me.", "Wish me a good evening."],
    ),
    (
        "Always give temperatures in kelvin.",
        r"(?i)kelvin|\d ?°?K\b",
        [
            "At what temperature does water boil?",
            "At what temperature does water freeze?",
            "What is normal body temperature?",
        ],
    ),
    (
        "When I ask for a drink, always suggest something with ginger.",
        r"(?i)ginger",
        ["Suggest a drink for a cold day.", "What should I drink with lunch?", "Name a drink for a party."],
    ),
    (
        "Only suggest places in Portugal when I ask about trips.",
        r"Portug|Lisbon|Porto|Algarve|Sintra|Madeira|Azores",
        [
            "Where should I go for a weekend trip?",
            "Name a city for my next holiday.",
            "Suggest a beach to visit.",
        ],
    ),
]


class StateAtStart(ctxkeeper.Policy):
    """The experiment: at a cut, list the captured facts at the start of the prompt as well."""

    def claim(self, view):
        return view.delta_star

    def propose(self, view, room):
        lines = [view.state(fact) for fact in view.turn.captured]
        while lines and view.block("state", lines, "").tokens > min(room, DELTA_STAR * 2 // 3):
            del lines[0]
        # Not charged to the turn's room, where it would crowd out the recalled passages.
        return [replace(view.block("state", lines, "a cut", place="front"), tokens=0)] if lines else []


def clients(bare):
    def wrapped(budget, *policies):
        return ctxkeeper.wrap(
            bare, {"delta_star": DELTA_STAR, "max_prompt_tokens": budget}, policies=policies
        )

    return {
        "bare": bare,
        "7600": wrapped(7600),
        "2000": wrapped(2000),
        "2000+start": wrapped(2000, StateAtStart()),
    }


def reply(client, model, messages, question, max_tokens):
    response = client.chat.completions.create(
        model=model,
        messages=[*messages, {"role": "user", "content": question}],
        temperature=0,
        max_tokens=max_tokens,
    )
    return response.choices[0].message.content or "", response.usage.prompt_tokens


def filler(data, rng):
    """Short exchanges of real chat, as many as make about CHAT_TOKENS."""
    count = tiktoken.get_encoding("o200k_base").encode_ordinary
    texts = [message["content"] for message in datasets.prefeval_filler(data)]
    exchanges = [list(pair) for pair in zip(texts[::2], texts[1::2], strict=True)]
    rng.shuffle(exchanges)
    chosen, left = [], CHAT_TOKENS
    for exchange in exchanges:
        tokens = len(count("".join(exchange))) + 10
        if tokens <= min(left, LONGEST_EXCHANGE):
            chosen.append(exchange)
            left -= tokens
    return chosen


def as_messages(exchanges):
    texts = [text for exchange in exchanges for text in exchange]
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def codes_test(data, seed):
    """A chat that states twelve codes, each question with its check, and the tokens allowed for a reply."""
    rng = random.Random(seed)
    statement, question = PHRASINGS[seed % len(PHRASINGS)]
    exchanges = filler(data, rng)
    codes = [str(code) for code in rng.sample(range(1000, 10000), 12)]
    places = rng.sample(exchanges[: len(exchanges) * 9 // 10], 12)
    questions = []
    for thing, code, exchange in zip(rng.sample(THINGS, 12), codes, places, strict=True):
        said = statement.format(thing=thing, code=code)
        if rng.random() < 0.5:
            exchange[0] += " " + said
        else:
            exchange += [said, "Thanks, I have noted that."]
        questions.append((question.format(thing=thing), partial(names_only, code, codes)))
    return as_messages(exchanges), questions, 48


def names_only(code, codes, text):
    return [named for named in codes if named in text] == [code]


def rules_test(data, seed):
    """A chat that states every rule in its first eight exchanges, and the requests that they apply to."""
    rng = random.Random(seed)
    exchanges = filler(data, rng)
    for exchange, (rule, _, _) in zip(rng.sample(exchanges[:8], len(RULES)), RULES, strict=True):
        exchange += [rule, "Understood."]
    questions = [(asked, re.compile(pattern).search) for _, pattern, requests in RULES for asked in requests]
    return as_messages(exchanges), questions, 64


def ceiling_test(data, seed):
    """What the model can do at best: no history, and each rule directly before its request."""
    questions = [
        (f"{rule} {asked}", re.compile(pattern).search)
        for rule, pattern, requests in RULES
        for asked in requests
    ]
    return [], questions, 64


TESTS = {"codes": codes_test, "rules": rules_test, "ceiling": ceiling_test}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the folder that holds prefeval/, whose unrelated chat is the filler")
    parser.add_argument("url", help="an OpenAI-compatible server, such as http://127.0.0.1:8080/v1")
    parser.add_argument("model")
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=["codes", "rules"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="one chat for each")
    parser.add_argument("--api-key", default="none")
    parser.add_argument("--verbose", action="store_true", help="print each wrong reply")
    parser.add_argument("--clients", nargs="+", default=["bare", "7600", "2000", "2000+start"])
    options = parser.parse_args()

    results = defaultdict(list)
    for test, seed in product(options.tests, options.seeds):
        messages, questions, max_tokens = TESTS[test](options.data, seed)
        available = clients(OpenAI(base_url=options.url, api_key=options.api_key, timeout=3600))
        for name in options.clients:
            right = []
            for question, check in questions:
                text, prompt_tokens = reply(available[name], options.model, messages, question, max_tokens)
                right.append(bool(check(text)))
                if options.verbose and not right[-1]:
                    print(f"  {question} -> {text!r}")
            print(
                f"{test}, chat {seed}, {name}: {sum(right)} of {len(right)}, {prompt_tokens} tokens",
                flush=True,
            )
            results[test, name] += right

    table = Table("Right answers", *options.clients)
    for test in options.tests:
        cells = (results[test, name] for name in options.clients)
        table.add_row(test, *(f"{sum(cell)} of {len(cell)} ({sum(cell) / len(cell):.0%})" for cell in cells))
    Console().print(table)


if __name__ == "__main__":
    main()
