"""Conversations to search, and ways to see what was recalled."""

import re
import zlib
from random import Random

import numpy as np

from ctxkeeper import Keeper

MODEL = "gpt-4o"
_SUBJECTS = "compilers glaciers tariffs volcanoes sonnets enzymes bridges monsoons satellites fossils".split()  # noqa: SIM905
_ASPECTS = "history structure measurement classification origins limits teaching funding".split()  # noqa: SIM905


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def said(*texts):
    return [message for text in texts for message in (user(text), assistant("Noted."))]


def filler(exchanges, seed=0):
    """About 90 tokens an exchange, none of it about the user."""
    random, messages = Random(seed), []
    for number in range(exchanges):
        subject, aspect = random.choice(_SUBJECTS), random.choice(_ASPECTS)
        others = [
            f"Scholars of {subject} also debate {other} at length." for other in random.sample(_ASPECTS, 6)
        ]
        messages += [
            user(f"Describe the {aspect} of {subject}, part {seed}.{number}."),
            assistant(f"Part {seed}.{number} covers the {aspect} of {subject}. {' '.join(others)}"),
        ]
    return messages


def tool_use(call_id, name, arguments, result):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


class WordEmbedder:
    """A quick stand-in that knows one synonym, and keeps what it was asked."""

    def __init__(self):
        self.texts = []
        self.error = None

    def __call__(self, texts):
        if self.error:
            raise self.error
        self.texts += texts
        vectors = np.zeros((len(texts), 256))
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"\w{4,}", text.lower().replace("automobile", "hatchback")):
                vector[zlib.crc32(word.encode()) % 256] += 1
        return vectors


def keeper(delta_star=1_500, store=None, **retrieval):
    """Retrieval by itself, so that whatever comes back came from it."""
    policies = {"retrieval": retrieval, "state_block": False, "recap": False}
    config = {"delta_star": delta_star, "max_prompt_tokens": 60_000, "policies": policies}
    return Keeper(config | ({"store": store} if store else {}))


def request(messages):
    return {"model": MODEL, "messages": messages}


def ask(keeper, history, question, *, warm=True, **options):
    asked = request([*history, user(question)])
    if warm:
        keeper.warm(asked, "chat", **options)
    return keeper.prepare(asked, "chat", **options)


def recalled(prepared):
    """The recall block that leaves in the newest message, or an empty text."""
    content = prepared.request["messages"][-1]["content"]
    text = content if isinstance(content, str) else "".join(part["text"] for part in content)
    found = re.search(r"<ctxkeeper-recall>.*</ctxkeeper-recall>", text, re.DOTALL)
    return found[0] if found else ""
