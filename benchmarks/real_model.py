"""What a real model answers with and without ctxkeeper: codes stated earlier, and rules stated early.

python -m benchmarks.real_model http://127.0.0.1:8080/v1 smollm2-360m
"""

import argparse
import random
import re
from collections import defaultdict
from itertools import product

from openai import OpenAI
from rich.console import Console
from rich.table import Table

import ctxkeeper
from benchmarks.small_talk import PHRASINGS, as_messages, chat_with_codes, small_talk

DELTA_STAR = 384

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
        return [view.block("state", lines, "a cut", place="front")] if lines else []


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


def codes_test(seed):
    """A chat, and each question with its check. A reply that names another of the codes is wrong."""
    messages, questions = chat_with_codes(random.Random(seed), PHRASINGS[seed % len(PHRASINGS)])

    def check(code):
        return lambda text: [named for named in questions if named in text] == [code]

    return messages, [(question, check(code)) for code, question in questions.items()], 48


def rules_test(seed):
    """A chat whose first tenth states every rule, and the requests that they apply to."""
    rng = random.Random(seed)
    exchanges = small_talk(rng, 6400)
    for place, (rule, _, _) in zip(rng.sample(range(len(RULES) + 2), len(RULES)), RULES, strict=True):
        exchanges[place] += [rule, "Understood."]
    questions = [
        (request, re.compile(pattern).search) for _, pattern, requests in RULES for request in requests
    ]
    return as_messages(exchanges), questions, 80


TESTS = {"codes": codes_test, "rules": rules_test}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url", help="an OpenAI-compatible server, such as http://127.0.0.1:8080/v1")
    parser.add_argument("model")
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=list(TESTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="one chat for each")
    parser.add_argument("--api-key", default="none")
    parser.add_argument("--verbose", action="store_true", help="print each wrong reply")
    parser.add_argument("--clients", nargs="+", default=["bare", "7600", "2000", "2000+start"])
    options = parser.parse_args()

    results = defaultdict(list)
    for test, seed in product(options.tests, options.seeds):
        messages, questions, max_tokens = TESTS[test](seed)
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
