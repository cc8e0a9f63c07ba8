"""The demo's conversation: a long walk along an invented coast. No model wrote either side of it."""

from collections.abc import Iterator
from random import Random

from ctxkeeper.formats.json import Json

PINNED = {"plan": "This customer's plan has no luggage transfers."}
SYSTEM = f"You plan long walks. {PINNED['plan']}"  # where an app without ctxkeeper would keep it
DETAIL = "The ferry booking reference is KV-4471."
LAST_QUESTION = "One last thing: what was our ferry booking reference?"

_DAYS = 40
_ASIDES = {
    0: [
        (
            "I'm allergic to shellfish. Could you help me plan six weeks on the Varrow coast path?",
            "Gladly. Let us take it a day at a time, from the island crossing to the lighthouse.",
        ),
        ("Never book a room above 90 euros.", "Understood. Most village inns charge less than that."),
        (
            "How do we get to the start?",
            f"By the early boat, on which two seats are now held. {DETAIL} Show it at the gangway.",
        ),
    ],
    6: [("From now on, give every distance in kilometres.", "Kilometres it is.")],
}

_NAMES = "Ald Bry Cor Dun Esk Fen Gar Hol Ives Kel".split(), "haven wick mouth ness".split()  # noqa: SIM905
_CHOICES = {
    "ground": ("shingle", "open heath", "old cart track", "dunes", "beech wood", "salt marsh", "cliff turf"),
    "sight": ("ruined chapel", "tide mill", "signal tower", "lime kiln", "stone circle", "seal colony"),
    "inn": ("Anchor", "Lantern", "Three Gulls", "Net Loft", "Old Customs House", "Compass"),
    "meal": ("barley soup", "leek pie", "potato cakes", "baked beans and rye bread", "mushroom stew"),
    "sky": ("sea mist", "a stiff west wind", "short showers", "hard sun", "low cloud"),
}
_EXCHANGES = (
    (
        "What is the route like on day {day}, from {start} to {end}?",
        "Day {day} is {length} km with about {climb} m of ascent. The path leaves {start} behind the harbour "
        "and crosses {ground} for the first hour, with the water on your left. Past the {sight} it turns "
        "inland to get round a creek, and the waymarks are easy to miss there, so look for the white post "
        "beside the second gate. The middle of the day is the slowest part, as the ground is uneven and "
        "there are several stiles. After that it is a steady descent, and the roofs of {end} come into view "
        "some time before you reach them. With an hour for stops, a start at {hour} brings you in well "
        "before dusk.",
    ),
    (
        "Where could we sleep in {end}?",
        "The {inn} is the usual choice in {end}, at {price} euros for a twin room with breakfast. It stands "
        "a few minutes from the path, has a drying room for boots, and will fill a flask in the morning. The "
        "rooms at the back are quieter, as the ones in front look over the slipway, where work starts early. "
        "If it is full, a farm on the road out lets two rooms for a little less, though that adds a short "
        "climb to the end of day {day}. Either place likes a call the evening before, so that they know "
        "roughly when to expect you.",
    ),
    (
        "And lunch and the weather that day?",
        "A small café near the {sight} serves {meal} until about two, and is the only stop between {start} "
        "and {end}. It closes without warning out of season, so some bread and fruit in the pack would be "
        "wise. There is a tap in its yard. As for the weather, this stretch often has {sky} in the "
        "afternoon, and the {ground} gives little shelter. Keep a layer near the top of the pack. Should the "
        "day turn bad, a bus follows the inland road twice daily and stops on request at the crossroads, "
        "about {half} km into the stage.",
    ),
)


def messages() -> list[Json]:
    """The whole conversation, the same each time. It ends with a question about its third turn."""
    history = [
        {"role": role, "content": text}
        for exchange in _exchanges()
        for role, text in zip(("user", "assistant"), exchange, strict=True)
    ]
    return [*history, {"role": "user", "content": LAST_QUESTION}]


def _exchanges() -> Iterator[tuple[str, str]]:
    random = Random(7)
    villages = ["the ferry pier", *(stem + ending for ending in _NAMES[1] for stem in _NAMES[0])]
    for day in range(_DAYS):
        yield from _ASIDES.get(day, ())
        length = random.randint(12, 24)
        details = {
            **{slot: random.choice(choices) for slot, choices in _CHOICES.items()},
            "day": day + 1,
            "start": villages[day],
            "end": villages[day + 1],
            "length": length,
            "half": length // 2,
            "climb": random.randrange(150, 700, 10),
            "hour": random.choice(("eight", "half past eight", "nine")),
            "price": random.randint(58, 88),
        }
        for question, answer in _EXCHANGES:
            yield question.format_map(details), answer.format_map(details)
