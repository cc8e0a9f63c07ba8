"""Generated histories of any size, for timing. No text repeats, so no cache can hide work."""

import random
import time
from itertools import accumulate

import tiktoken

MODEL = "gpt-6-luna"
TOKENS_PER_MESSAGE = 110

_OPENINGS = ["I prefer", "Always mention", "I am allergic to", "My sister likes", "We decided on"]


def timed(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


class Writer:
    """Text of real words, as common or rare as in prose."""

    def __init__(self, seed):
        encoding = tiktoken.get_encoding("o200k_base")
        pieces = (encoding.decode_single_token_bytes(token) for token in range(256, 60_000))
        self._words = [
            piece[1:].decode()
            for piece in pieces
            if piece[:1] == b" " and piece[1:].islower() and piece[1:].isalpha()
        ]
        self._weights = list(accumulate(1 / rank for rank in range(5, len(self._words) + 5)))
        self._random = random.Random(seed)

    def words(self, count):
        return self._random.choices(self._words, cum_weights=self._weights, k=count)

    def prose(self, tokens, *, is_user=False):
        sentences = [" ".join(self.words(17)).capitalize() + "." for _ in range(max(1, tokens // 18))]
        if is_user:
            sentences[-1] = f"What about {' '.join(self.words(15))}?"
        if is_user and self._random.random() < 0.2:
            sentences[0] = f"{self._random.choice(_OPENINGS)} {' '.join(self.words(14))}."
        return " ".join(sentences)

    def code(self, tokens, *, is_user=False):
        lines = (
            "    {}_{} = self.{}({}, limit={})".format(*self.words(4), self._random.randrange(999))
            for _ in range(tokens // 14)
        )
        return "\n".join(["```python", *lines, "```", "Why does this fail?" * is_user])

    def cjk(self, tokens, *, is_user=False):
        def sentence():
            return "".join(chr(0x4E00 + int(self._random.expovariate(1 / 300)) % 20_000) for _ in range(14))

        return "。".join(sentence() for _ in range(max(1, tokens // 20))) + ("？" if is_user else "。")


def chat(tokens, seed=0, kind="prose"):
    """A system prompt, then turns of that kind, ending in a user message."""
    write = getattr(Writer(seed), kind)
    count = tokens // TOKENS_PER_MESSAGE | 1
    turns = [
        {"role": "assistant" if at % 2 else "user", "content": write(TOKENS_PER_MESSAGE, is_user=not at % 2)}
        for at in range(count)
    ]
    return [{"role": "system", "content": "You are a helpful assistant."}, *turns]
