"""Other ways to choose what a model reads, on the same embedder and the same number of tokens.

A method takes a history and returns a function from a question to the messages that are sent.
"""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import tiktoken
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import Memory, VectorMemoryBlock
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.vector_stores import SimpleVectorStore
from pydantic import Field

MESSAGE_OVERHEAD = 4


def methods(embed, tokens):
    return {
        "Untouched": lambda history: lambda question: [*history, _user(question)],
        "BM25": partial(stock, scorer=bm25, tokens=tokens),
        "MiniLM": partial(stock, scorer=partial(cosine, embed), tokens=tokens),
        "LlamaIndex Memory": partial(llama_index, embed=embed, tokens=tokens, is_tuned=False),
        "LlamaIndex Memory, tuned": partial(llama_index, embed=embed, tokens=tokens, is_tuned=True),
    }


def stock(history, scorer, tokens):
    """Half the tokens for the newest messages, and half for the whole earlier ones that score best."""
    texts = [message["content"] for message in history]
    sizes = [len(_encode(text)) for text in texts]
    score = scorer(texts)

    def ask(question):
        start, left = len(texts), tokens // 2 - len(_encode(question)) - 2 * MESSAGE_OVERHEAD
        while start and (left := left - sizes[start - 1] - MESSAGE_OVERHEAD) >= 0:
            start -= 1
        chosen = _fitting(np.argsort(-score(question)[:start], kind="stable"), sizes.__getitem__, tokens // 2)
        return [*history[start:], _user("\n".join([*(texts[at] for at in sorted(chosen)), question]))]

    return ask


def bm25(texts, k1=1.5, b=0.75):
    counts = [Counter(_words(text)) for text in texts]
    lengths = np.array([count.total() for count in counts])
    damping = k1 * (1 - b + b * lengths / lengths.mean())

    def score(question):
        scores = np.zeros(len(texts))
        for word in set(_words(question)):
            often = np.array([count[word] for count in counts])
            holders = np.count_nonzero(often)
            scores += math.log1p((len(texts) - holders + 0.5) / (holders + 0.5)) * often / (often + damping)
        return scores

    return score


def cosine(embed, texts):
    vectors = embed(texts)
    return lambda question: vectors @ embed([question])[0]


def llama_index(history, embed, tokens, is_tuned):
    """`Memory` with its vector block, inserting into the user's message so that it lands within reach.

    Tuned, it stores each exchange by itself, searches by the question alone and fills half the tokens.
    """
    parts = {"vector_store": _TextStore(), "embed_model": _Embedder(embed=embed)}
    block, tuning = VectorMemoryBlock(**parts), {}
    if is_tuned:
        block = _ByQuestion(**parts, similarity_top_k=60, node_postprocessors=[_Budget(tokens=tokens // 2)])
        tuning = {"chat_history_token_ratio": 0.47, "token_flush_size": 1}
    memory = Memory.from_defaults(
        token_limit=tokens, memory_blocks=[block], insert_method="user", tokenizer_fn=_encode, **tuning
    )
    memory.put_messages([ChatMessage(**message) for message in history])

    def ask(question):
        sent = [{"role": one.role.value, "content": one.content or ""} for one in memory.get(input=question)]
        return [*sent, _user(question)]

    return ask


class _ByQuestion(VectorMemoryBlock):
    async def _aget(self, messages, **options):
        return await super()._aget(messages[-1:], **options)


class _Budget(BaseNodePostprocessor):
    tokens: int

    def _postprocess_nodes(self, nodes, query_bundle=None):
        return _fitting(nodes, lambda node: len(_encode(node.get_content())), self.tokens)


class _TextStore(SimpleVectorStore):
    """The block needs a store that returns text, and LlamaIndex's built-in one keeps only vectors."""

    stores_text: bool = True
    kept: dict = Field(default_factory=dict)

    def add(self, nodes, **options):
        self.kept.update((node.node_id, node) for node in nodes)
        return super().add(nodes, **options)

    def query(self, query, **options):
        found = super().query(query, **options)
        return replace(found, nodes=[self.kept[name] for name in found.ids])


class _Embedder(BaseEmbedding):
    embed: Callable

    def _get_text_embedding(self, text):
        return self.embed([text])[0].tolist()

    def _get_query_embedding(self, query):
        return self._get_text_embedding(query)

    async def _aget_query_embedding(self, query):
        return self._get_text_embedding(query)


def _fitting(items, size, tokens):
    chosen = []
    for item in items:
        if size(item) <= tokens:
            chosen.append(item)
            tokens -= size(item)
    return chosen


def _encode(text):
    return tiktoken.get_encoding("o200k_base").encode_ordinary(text)


def _words(text):
    return re.findall(r"\w+", text.casefold())


def _user(text):
    return {"role": "user", "content": text}
