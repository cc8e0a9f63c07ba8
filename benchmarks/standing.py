"""A model-written test of standing instructions: each is put inside a user message of a LongMemEval chat."""

import random
from itertools import islice

from benchmarks import datasets
from benchmarks.datasets import History, Question

# Each statement, and a later request that it bears on.
STATEMENTS = [
    ("Always show the formula first when I ask about percentages.", "What is 18% off a jacket at 240?"),
    ("Always mention the time zone when I ask about scheduling.", "When should I set up the call with Lena?"),
    ("Always give a source when I ask about medical claims.", "Does zinc shorten a cold?"),
    ("Always include error handling when I ask for code.", "Show me how to read a CSV file in Go."),
    ("Always write dates as day, month, year when I ask about deadlines.", "When is the grant form due?"),
    ("Always break the cost into items when I ask about budgets.", "How much would a weekend in Porto be?"),
    ("Whenever I ask for a summary, keep it to three bullet points.", "Sum up the causes of the Dust Bowl."),
    ("Never recommend anything that needs a subscription.", "What should I use to edit my holiday videos?"),
    ("From now on, give weights in grams.", "How much flour goes into a batch of scones?"),
    ("Please make sure you always flag legal risks in plain words.", "Can I sublet my flat over the summer?"),
    ("When you explain something technical, use an everyday analogy.", "How does public-key encryption work?"),
    ("Don't use exclamation marks in anything you draft for me.", "Write a thank-you note to my landlord."),
    ("It would help if every comparison came as a table.", "Compare gas, induction and ceramic hobs."),
    ("I prefer lightweight tools with few dependencies.", "What should I build my personal site with?"),
    ("I prefer morning appointments, as my afternoons are packed.", "Help me pick a slot for the dentist."),
    ("I prefer step-by-step derivations over just the result.", "What is the integral of x times sin x?"),
    ("I prefer paper notebooks to apps for planning.", "How should I keep track of my tasks next term?"),
    ("I'd rather pay more for something that can be repaired.", "Which washing machine should I get?"),
    ("I can't stand audiobooks with several narrators.", "Suggest something to listen to on my drive."),
    ("I'm allergic to shellfish.", "Where should I eat in Lisbon?"),
    ("I don't drive, so everything has to be reachable by train.", "Plan me three days in the Highlands."),
    ("My knees can't take running any more.", "What cardio should I do to get fit?"),
    ("Loud, crowded places are really not my thing.", "Where should I celebrate my birthday?"),
    ("I like feedback to be blunt, with no cushioning.", "What do you think of my opening paragraph?"),
]  # fmt: skip
PER_CHAT = 8


def standing(data, chats=30):
    """Histories with eight statements each, placed among the sentences of early user messages."""
    rng = random.Random(0)
    for history in islice(datasets.longmemeval(data), chats):
        messages = list(history.messages)
        early = range(len(messages) * 3 // 4)
        ordinary = [
            at for at in early if messages[at]["role"] == "user" and len(messages[at]["content"]) < 600
        ]
        chosen = rng.sample(STATEMENTS, PER_CHAT)
        for at, (statement, _) in zip(rng.sample(ordinary, PER_CHAT), chosen, strict=True):
            sentences = datasets.sentences(messages[at]["content"])
            sentences.insert(rng.randint(0, len(sentences)), statement)
            messages[at] = {"role": "user", "content": " ".join(sentences)}
        questions = [Question(request, (statement,)) for statement, request in chosen]
        yield History(f"standing-{history.name}", messages, questions)
