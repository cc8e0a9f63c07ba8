"""The optional extra, with real models."""

from importlib.util import find_spec

import pytest

from tests.retrieval.chats import ask, filler, keeper, recalled, said

pytestmark = pytest.mark.skipif(not find_spec("sentence_transformers"), reason="needs the extra")

HISTORY = [*said("Our beagle chewed through the sofa cushion."), *filler(30)]


def finds_the_dog(question="What damage did my dog do?", **models):
    prepared = ask(keeper(delta_star=400, load_timeout=600, **models), HISTORY, question)
    assert not prepared.report.degraded
    return "beagle" in recalled(prepared)


def test_an_embedder_and_a_cross_encoder_by_name():
    assert finds_the_dog(
        embedder="sentence-transformers/all-MiniLM-L6-v2", reranker="cross-encoder/ms-marco-MiniLM-L6-v2"
    )


def test_an_embedder_from_a_folder(tmp_path):
    from sentence_transformers import SentenceTransformer

    SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").save(str(tmp_path))
    assert finds_the_dog(embedder=tmp_path)


def test_the_default_embedder_runs_on_the_tokenizers_that_the_extra_installs():
    assert finds_the_dog()


def test_a_multilingual_embedder_answers_across_languages():
    assert finds_the_dog(
        "我的狗咬坏了什么？", embedder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    )
