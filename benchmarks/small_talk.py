"""Generated chats for the real-model benchmarks: small talk, with statements to remember inside it."""

import tiktoken

TOPICS = [
    "baking bread", "repotting a fern", "learning the guitar", "sketching outdoors", "running in winter",
    "planning a picnic", "painting a fence", "brewing green tea", "watching birds", "knitting a scarf",
    "growing tomatoes", "playing chess", "taking night photos", "writing a diary", "camping by a lake",
    "making soup", "cleaning windows", "learning to swim", "building a shelf", "reading poetry",
    "folding origami", "hiking in the rain", "pickling cucumbers", "juggling", "throwing a clay pot",
]  # fmt: skip
REQUESTS = [
    "Do you have any tips on {}?", "What should a beginner know about {}?", "Tell me something about {}.",
    "How do people get better at {}?", "What is a common mistake in {}?", "Is {} hard to pick up?",
]  # fmt: skip
OPENINGS = [
    "The main thing about {} is patience.", "Most people find {} easier than they expected.",
    "There is no single right way of {}.", "A little preparation goes a long way in {}.",
]  # fmt: skip
ADVICE = [
    "Start with something small, so that a mistake costs little.",
    "Short and regular practice does more than one long effort.",
    "Borrow the equipment at first, and buy it once you know what you need.",
    "It helps to watch someone experienced and to ask why they do each step.",
    "Keep a few notes on what worked, because it is easy to forget.",
    "Change one thing at a time, or you will not know what made the difference.",
    "Good light and a tidy space matter more than most people think.",
    "Take a break when you feel rushed, since that is when things go wrong.",
    "A local club or a library book can save weeks of guessing.",
    "Expect the first few attempts to be uneven, and enjoy them anyway.",
]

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

_count = tiktoken.get_encoding("o200k_base").encode


def small_talk(rng, tokens):
    """Exchanges, each a user message and its reply, of about that many tokens with their framing."""
    exchanges = []
    while tokens > 0:
        topic = rng.choice(TOPICS)
        request = rng.choice(REQUESTS).format(topic)
        reply = " ".join([rng.choice(OPENINGS).format(topic), *rng.sample(ADVICE, 4)])
        exchanges.append([request, reply])
        tokens -= len(_count(request + reply)) + 10
    return exchanges


def chat_with_codes(rng, phrasing, tokens=6300):
    """A chat that states twelve codes, and the question that asks for each code."""
    statement, question = phrasing
    exchanges = small_talk(rng, tokens)
    codes = [str(code) for code in rng.sample(range(1000, 10000), 12)]
    places = rng.sample(range(len(exchanges) * 9 // 10), 12)
    questions = {}
    for thing, code, place in zip(rng.sample(THINGS, 12), codes, places, strict=True):
        said = statement.format(thing=thing, code=code)
        if rng.random() < 0.5:
            exchanges[place][0] += " " + said
        else:
            exchanges[place] += [said, "Thanks, I have noted that."]
        questions[code] = question.format(thing=thing)
    return as_messages(exchanges), questions


def as_messages(exchanges):
    texts = [text for exchange in exchanges for text in exchange]
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
