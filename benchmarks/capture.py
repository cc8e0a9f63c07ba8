"""Capture's recall and precision, and whether standing statements and newest values are within Δ*.

python -m benchmarks.capture DATA [--vectors FILE] [--unlabelled]
"""

import argparse
import gzip
import hashlib
import json
import re
from itertools import islice
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks import datasets, embedding, evidence
from benchmarks.standing import standing
from ctxkeeper.capture import statements

# Model-labelled: whether each captured sentence really is a standing statement. Sentences are named by
# digest, since the data may not be copied. One with no label counts as wrong.
LABELS = Path(__file__).with_name("capture_labels.json")
SAMPLE = 100


def captured(text):
    return [text[found.start : found.end] for found in statements(text)]


def name_of(sentence):
    return hashlib.sha256(sentence.encode()).hexdigest()[:10]


def user_texts(messages):
    return [m["content"] for m in messages if m["role"] == "user" and isinstance(m["content"], str)]


def coding_session(data):
    return json.loads((Path(data) / "coding-session/messages.json").read_bytes())


def memorycode(data):
    """Each dialogue as messages, with the mentor as the user, and its rules that quote a name or an affix.

    A rule is (what it governs, its value, the sentence that states it), in the order stated.
    """
    with gzip.open(Path(data) / "memorycode/dialogues.jsonl.gz") as lines:
        dialogues = [json.loads(line) for line in lines]
    for dialogue in dialogues:
        roles = {dialogue["context"]["mentor"]: "user", dialogue["context"]["mentee"]: "assistant"}
        messages, rules = [], []
        for session in dialogue["sessions"]:
            said = (line.partition(":") for line in session["text"].splitlines())
            turns = [
                {"role": roles[name], "content": text.strip().strip('"')}
                for name, _, text in said
                if name in roles and text.strip()
            ]
            messages += turns
            sentences = [sentence for text in user_texts(turns) for sentence in datasets.sentences(text)]
            for kind, topic in zip(session["type"], session["topic"], strict=False):
                if kind.startswith("instruction") and (value := re.search("'(.+?)'", topic)):
                    named = re.compile(rf"(?<!\w){re.escape(value[1])}(?!\w)")
                    if stated := next(filter(named.search, sentences), None):
                        rules.append((topic.replace(value[0], "…"), value[1], stated))
        yield messages, rules


def recall_rows(data):
    preferences = {q.evidence[0] for history in datasets.prefeval(data) for q in history.questions}
    yield "Recall: PrefEval's preferences", [_is_captured(text, [text]) for text in preferences]
    found = []
    for messages, rules in memorycode(data):
        texts = user_texts(messages)
        found += [_is_captured(stated, (text for text in texts if stated in text)) for _, _, stated in rules]
    yield "Recall: MemoryCode's rules", found


def _is_captured(statement, texts):
    kept = datasets.letters(" ".join(sentence for text in texts for sentence in captured(text)))
    return datasets.letters(statement) in kept


def precision_rows(data, show_unlabelled):
    labels = json.loads(LABELS.read_bytes())
    sets = {
        "PrefEval's filler": user_texts(datasets.prefeval_filler(data)),
        "the coding session": user_texts(coding_session(data)),
        "MemoryCode": [text for messages, _ in memorycode(data) for text in user_texts(messages)],
    }
    for title, texts in sets.items():
        found = {name_of(sentence): sentence for text in texts for sentence in captured(text)}
        sample = sorted(found)[:SAMPLE]
        for name in sample if show_unlabelled else ():
            if name not in labels["standing"] + labels["other"]:
                print(name, found[name])
        title = f"Precision: {title}, {len(found):,} captured from {len(texts):,} messages"
        yield title, [name in labels["standing"] for name in sample]


def reach_rows(data, method):
    for title, histories in (("PrefEval", datasets.prefeval), ("standing instructions", standing)):
        yield f"Within Δ*: {title}", evidence.score(method, histories(data))[""]


def newest_value_rows(data, method):
    updates = [
        (history.messages, question.text, question.evidence)
        for history in datasets.longmemeval(data)
        for question in history.questions
        if question.kind == "knowledge-update"
    ]
    sets = {
        "LongMemEval's knowledge updates": updates,
        "MemoryCode's revised rules": islice(_revised_rules(data), 0, None, 6),
    }
    for title, cases in sets.items():
        present, last = [], []
        for messages, question, values in cases:
            near = evidence.within_reach(method(messages)(question))
            *older, newest = (_place(value, near) for value in values)
            present.append(newest >= 0)
            last.append(newest > max(older, default=-1))
        yield f"Newest value present: {title}", present
        yield f"Newest value present and last: {title}", last


def _revised_rules(data):
    """From each dialogue, the first rule that was revised and whose newest wording is beyond Δ*."""
    for messages, rules in memorycode(data):
        near = evidence.within_reach(messages)
        for governed in dict.fromkeys(subject for subject, _, _ in rules):
            values = [stated for subject, _, stated in rules if subject == governed]
            named = re.fullmatch(r"always (?:start|end) (.+) names with …", governed)
            if named and len(set(values)) > 1 and _place(values[-1], near) < 0:
                older = [value for value in values if value != values[-1]]
                yield (
                    messages,
                    f"Write some Python for me, and mind the {named[1]} names.",
                    [*older, values[-1]],
                )
                break


def _place(text, near):
    """Where the last copy of a text is, or -1 unless all its sentences are there."""
    places = [near.rfind(datasets.letters(sentence)) for sentence in datasets.sentences(text)]
    return -1 if -1 in places else max(places)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="the folder with prefeval/, longmemeval/, memorycode/, coding-session/")
    parser.add_argument(
        "--vectors", help="a file in which to keep the default embedder's vectors between runs"
    )
    parser.add_argument(
        "--unlabelled", action="store_true", help="print sampled sentences that have no label"
    )
    options = parser.parse_args()
    method = evidence.ctxkeeper({"retrieval": {"embedder": embedding.minilm(options.vectors)}})
    table = Table("Measure", "Cases", "%")
    for rows in (
        recall_rows(options.data),
        precision_rows(options.data, options.unlabelled),
        reach_rows(options.data, method),
        newest_value_rows(options.data, method),
    ):
        for title, results in rows:
            table.add_row(title, str(len(results)), evidence.percent(results) if results else "")
    Console().print(table)


if __name__ == "__main__":
    main()
