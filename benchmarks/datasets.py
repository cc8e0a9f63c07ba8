"""Public data sets, read in their own formats, as chat histories with questions and their evidence.

Each reader takes the data folder, which holds one sub-folder per set.
"""

import gzip
import json
import re
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path


@dataclass(frozen=True)
class Question:
    text: str
    evidence: tuple[str, ...]  # every sentence of each must be present
    kind: str = ""


@dataclass(frozen=True)
class History:
    name: str
    messages: list[dict]  # Chat Completions messages, free of the set's labels
    questions: list[Question]


def sentences(text):
    return [sentence for sentence in re.split(r"(?<=[.!?])\s+|\n+", text) if letters(sentence)]


def letters(text):
    """The form in which texts are compared: letters and digits, case folded."""
    return re.sub(r"[\W_]+", "", text.casefold())


def locomo(data):
    """LoCoMo's categories 1 to 4. The first speaker is the user."""
    for sample in _read_all(data, "locomo", "locomo*.json"):
        chat, messages, said = sample["conversation"], [], {}
        days = sorted(int(key.split("_")[1]) for key in chat if re.fullmatch(r"session_\d+", key))
        for day in days:
            date = f"[{chat[f'session_{day}_date_time']}] "
            for turn in chat[f"session_{day}"]:
                text = f"{turn['speaker']}: {turn['text']}"
                if caption := turn.get("blip_caption"):
                    text += f" [shares {caption}]"
                said[turn["dia_id"]] = text
                role = "user" if turn["speaker"] == chat["speaker_a"] else "assistant"
                messages.append(_message(role, date + text))
                date = ""
        questions = []
        for qa in sample["qa"]:
            cited = re.findall(r"D\d+:\d+", " ".join(qa["evidence"]))
            evidence = tuple(said[turn] for turn in cited if turn in said)
            if qa["category"] != 5 and evidence:
                questions.append(Question(qa["question"], evidence, f"category {qa['category']}"))
        yield History(sample["sample_id"], messages, questions)


def longmemeval(data):
    """LongMemEval-S. The evidence is each marked turn's sentence with the answer, or else the whole turn."""
    for sample in _read_all(data, "longmemeval", "longmemeval_s*.json*"):
        messages, evidence = [], []
        answer = letters(str(sample["answer"]))
        parts = zip(sample["haystack_dates"], sample["haystack_sessions"], strict=True)
        for date, turns in sorted(parts, key=lambda part: part[0]):
            for position, turn in enumerate(turns):
                text = turn["content"]
                messages.append(_message(turn["role"], text if position else f"[{date}] {text}"))
                if turn.get("has_answer"):
                    evidence.append(next((s for s in sentences(text) if answer in letters(s)), text))
        if evidence:
            question = Question(sample["question"], tuple(evidence), sample["question_type"])
            yield History(sample["question_id"], messages, [question])


def prefeval(data):
    """Ten preferences, one per topic, with two unrelated exchanges after each and 100 more at the end."""
    topics = [
        json.loads(path.read_bytes()) for path in _files(data, "prefeval/explicit_preference", "*.json")
    ]
    filler = cycle(prefeval_filler(data))
    for number, row in enumerate(zip(*topics, strict=False)):
        first = number % len(row)  # no topic always comes first
        stated = (row[first:] + row[:first])[:10]
        messages = []
        for item in stated:
            messages += [_message("user", item["preference"]), _message("assistant", "Understood.")]
            messages += islice(filler, 2 * 2)
        messages += islice(filler, 2 * 100)
        questions = [Question(item["question"], (item["preference"],)) for item in stated]
        yield History(f"prefeval-{number}", messages, questions)


def prefeval_filler(data):
    """PrefEval's unrelated chat, as alternating user and assistant messages."""
    chats = _read_all(data, "prefeval", "filtered_inter_turns.json")
    return [_message(turn["role"], turn["content"]) for chat in chats for turn in chat["conversation"]]


READERS = {"locomo": locomo, "longmemeval": longmemeval, "prefeval": prefeval}


def _message(role, text):
    return {"role": role, "content": text}


def _files(data, folder, pattern):
    files = sorted((Path(data) / folder).glob(pattern))
    if not files:
        raise SystemExit(f"No {pattern} in {Path(data) / folder}. Name the folder that holds {folder}/.")
    return files


def _read_all(data, folder, pattern):
    for path in _files(data, folder, pattern):
        content = path.read_bytes()
        yield from json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
