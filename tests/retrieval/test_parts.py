"""Properties of the splitter, the inverted lists and the index, and the forms of dates."""

from datetime import date
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxkeeper.policies.retrieval import Retrieval
from ctxkeeper.retrieval import dates, lexical, speakers, splitting
from ctxkeeper.retrieval.index import Index
from ctxkeeper.retrieval.retriever import Retriever
from ctxkeeper.transcript import Message, Part, Span, Transcript
from tests.retrieval.chats import WordEmbedder

PIECES = ["word ", "Dr. Who. ", "end. ", "\n", "\n\n", "字", "。", "x" * 300, "1. ", " ", "é?", "\ud800"]
texts = st.lists(st.sampled_from(PIECES), min_size=0, max_size=400).map("".join)
sayings = st.lists(st.sampled_from(["apple", "brick", "cloud", "delta", "ember"]), max_size=4).map(" ".join)


@given(texts, st.sampled_from([splitting.passages, splitting.sentences]))
def test_splitting_loses_and_repeats_nothing(text, split):
    spans = list(split(text))
    assert "".join("".join(text[start:end] for start, end in spans).split()) == "".join(text.split())
    assert all(first[1] <= second[0] for first, second in pairwise(spans))
    assert all(0 < end - start <= splitting.WHOLE_BYTES for start, end in splitting.passages(text))


def test_passages_end_where_sentences_do():
    text = "Dr. Lee paid 3.50 for it, and then walked all the way home. " * 40
    assert {text[start:end][:7] + text[start:end][-5:] for start, end in splitting.passages(text)} == {
        "Dr. Leehome."
    }


@given(st.lists(st.one_of(st.lists(st.sets(st.sampled_from("abcdef")), min_size=1), st.integers(0, 12))))
def test_postings_agree_with_a_plain_search(steps):
    postings, passages = lexical.Postings(), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lexical, "_MAX_RECENT", 6)
        patch.setattr(lexical, "FRESH_AFTER", 2)
        for step in steps:
            if isinstance(step, int):
                del passages[step:]
                postings.truncate(len(passages))
                continue
            first = len(passages)
            passages += step
            fresh = [
                len(terms.difference(*passages[max(0, at - 2) : at])) for at, terms in enumerate(passages)
            ]
            assert postings.add(first, [lexical.keys(terms) for terms in step]).tolist() == fresh[first:]
    places, holds = postings.rarest(lexical.keys("abcdef"), len(passages), 6)
    assert {"abcdef"[place] for place in places} == set().union(*passages)
    assert holds.tolist() == [["abcdef"[place] in terms for terms in passages] for place in places]


def indexed(retriever, sayings):
    transcript = Transcript()
    for text in sayings:
        transcript.append(Message("user", (Part("text", 1, text),)))
    index = Index(retriever, transcript)
    index.update(wait=True)
    return transcript, index


@given(st.lists(sayings, max_size=12), st.integers(0, 12), st.lists(sayings, max_size=6))
def test_an_index_that_was_truncated_searches_like_a_new_one(first, kept, then):
    retriever = Retriever(Retrieval(embedder=WordEmbedder()))
    transcript, index = indexed(retriever, first)
    index.lookup("apple", 5)
    index.similarity("apple", [span for at in range(len(first)) for span in transcript.spans(at)])
    index.truncate(kept)
    transcript.truncate(kept)
    for text in then:
        transcript.append(Message("user", (Part("text", 1, text),)))
    index.update(wait=True)
    _, new = indexed(retriever, first[:kept] + then)
    spans = [span for at in range(len(transcript)) for span in transcript.spans(at)]
    assert index.lookup("apple cloud", 5) == new.lookup("apple cloud", 5)
    np.testing.assert_allclose(index.similarity("apple", spans), new.similarity("apple", spans), atol=1e-6)


def test_similarity_compares_a_fact_apart_from_the_rest_of_its_message():
    text = "Glaciers move slowly over bedrock. The hatchback needs winter tyres."
    embedder = WordEmbedder()
    _, index = indexed(Retriever(Retrieval(embedder=embedder)), [text])
    embedder.texts.clear()
    glaciers, car = index.similarity("automobile", [Span(0, 0, 0, 34), Span(0, 0, 35, len(text))])
    assert (glaciers, car) == pytest.approx((0, 0.5), abs=0.01)
    assert embedder.texts == ["automobile"]
    assert indexed(Retriever(Retrieval(embedder=False)), [text])[1].similarity("automobile", []) is None


@pytest.mark.parametrize(
    "stamp",
    [
        "[2023-05-08T13:56:00Z] ",
        "[2023/05/08 (Mon) 13:56] ",
        "(1:56 pm on 8 May, 2023) ",
        "1:56 pm on 8 May, 2023 ",
        "[Session date: 2023-05-08]\n",
        "Today is 8 May 2023. ",
        "Date: May 8th, 2023\n",
        "Monday, 8 May 2023: ",
        "08.05.2023, 13:56:04 - ",
    ],
)
def test_a_stamp_is_read_in_the_forms_that_apps_write(stamp):
    assert dates.stamp(stamp + "Hello") == (date(2023, 5, 8).toordinal(), len(stamp))


@pytest.mark.parametrize(
    "text",
    [
        "8 May 2023 is my birthday.",
        "We met on 8 May 2023.",
        "[2023-13-45] Hi",
        "[May 2023] Hi",
        "in May, ok 2023",
    ],
)
def test_a_date_in_a_sentence_is_no_stamp(text):
    assert dates.stamp(text) == (0, 0)


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("on 3 March 2022", ("2022-03-03", "2022-03-03")),
        ("in February", ("2023-02-01", "2023-02-28")),
        ("last December", ("2022-12-01", "2022-12-31")),
        ("two weeks ago", ("2023-04-21", "2023-04-27")),
        ("may I march on?", None),
        ("on 31 February", None),
    ],
)
def test_the_period_that_a_question_names(text, days):
    expected = days and tuple(date.fromisoformat(day).toordinal() for day in days)
    assert dates.period(text, today=date(2023, 5, 8).toordinal()) == expected


@pytest.mark.parametrize(
    ("question", "matched", "named"),
    [
        ("Where is Theodora's cat?", "Where is my cat?", {"Theodora Lund"}),
        ("The job that Theo took?", "The job that I took?", {"Theodora Lund"}),
        ("Did Teodora see Marko?", "Did I see I?", {"Theodora Lund", "marko"}),
        ("Will the mark be Maria's?", "Will the mark be Maria's?", set()),
    ],
)
def test_a_participant_is_known_by_a_part_a_short_form_or_a_near_spelling(question, matched, named):
    assert speakers.in_first_person(question, ["Theodora Lund", "marko", "William"]) == (matched, named)
