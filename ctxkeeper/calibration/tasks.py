"""The tasks: facts generated from a seed, the question about each, and how a reply is graded.

A fact travels with its look-alikes, so that nothing but the distance differs between its short-context
control and a long conversation.
"""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Exchange = tuple[str, str]  # a user's message and the assistant's reply


def _words(text: str) -> list[str]:
    return text.split()


_PEOPLE = _words(
    "Alice Amir Anna Ben Bruno Carla Chen Clara Daniel Diego Elena Emma Farah Felix Grace Hana Henry Igor "
    "Irene Jack Julia Karim Kate Laura Leo Lucy Marco Maya Nadia Noah Omar Oscar Paula Peter Priya Rosa "
    "Sam Sara Simon Tara Tom Vera Victor Wendy Yusuf Zoe"
)
_COLOURS = _words("red blue green yellow purple orange pink brown black white")
_TREES = _words("maple cedar willow birch aspen juniper walnut poplar cypress laurel")
_BIRDS = _words("Heron Falcon Osprey Puffin Swallow Pelican Kestrel Magpie Albatross Sparrow")
_CITIES = _words("Lisbon Oslo Dublin Vienna Prague Madrid Athens Warsaw Helsinki Zagreb")
_DATABASES = _words("MySQL MongoDB Cassandra SQLite Redis DynamoDB MariaDB Oracle CouchDB Firebase")
_MISHAPS = _words("storm flood strike fire heatwave landslide blizzard burglary earthquake")
_TABLES = _words("invoices payments refunds shipments suppliers coupons reviews tickets")
_NUMBER = r"\d{4}"
_ACKNOWLEDGEMENTS = ("Noted.", "Got it.", "Thanks for telling me.", "Understood.", "Good to know.", "Okay.")


@dataclass(frozen=True)
class Item:
    """One fact among its look-alikes."""

    exchanges: Sequence[Exchange]
    fact: str  # the earliest text that the answer needs: distance is counted from here
    question: str
    answer: str
    opening: str = ""  # said at the very start of the conversation


class Draw(random.Random):
    """Random choices for one conversation, in which no person or number is used twice."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self._people = self.sample(_PEOPLE, len(_PEOPLE))
        self._numbers = self.sample(range(2100, 10_000), 600)  # none looks like a year

    def person(self) -> str:
        return self._people.pop()

    def numbers(self, count: int) -> list[str]:
        return [str(self._numbers.pop()) for _ in range(count)]

    def told(self, message: str) -> Exchange:
        return message, self.choice(_ACKNOWLEDGEMENTS)

    def item(self, facts: Sequence[str], lookalikes: Sequence[str], question: str, answer: str) -> Item:
        """An item that says all the sentences in one message, in random order."""
        said = self.sample([*facts, *lookalikes], len(facts) + len(lookalikes))
        return Item([self.told(" ".join(said))], min(facts, key=said.index), question, answer)


def _exact_string(draw: Draw) -> Item:
    who, codes = draw.person(), draw.numbers(3)
    locks = draw.sample(["gym locker", "bike lock", "garage door", "suitcase", "mailbox", "alarm"], 3)
    said = [f"{who}'s {lock} code is {code}." for lock, code in zip(locks, codes, strict=True)]
    return draw.item(said[:1], said[1:], f"What is {who}'s {locks[0]} code?", codes[0])


def _instruction(draw: Draw) -> Item:
    who, words = draw.person(), draw.sample(_TREES, 3)
    topics = draw.sample(["wedding", "exam", "holiday", "interview", "marathon", "speech"], 3)
    said = [
        f"Whenever I ask about {who}'s {topic}, start your reply with the word {word}."
        for topic, word in zip(topics, words, strict=True)
    ]
    return draw.item(said[:1], said[1:], f"Give me one short tip for {who}'s {topics[0]}.", words[0])


def _attribute(draw: Draw) -> Item:
    who, colours = draw.person(), draw.sample(_COLOURS, 3)
    things = draw.sample(["car", "bicycle", "umbrella", "sofa", "backpack", "kayak"], 3)
    said = [f"{who}'s {thing} is {colour}." for thing, colour in zip(things, colours, strict=True)]
    return draw.item(said[:1], said[1:], f"What colour is {who}'s {things[0]}?", colours[0])


def _decision(draw: Draw) -> Item:
    who, (chosen, dropped, imagined) = draw.person(), draw.sample(_DATABASES, 3)
    return draw.item(
        [f"We have decided on {chosen} for {who}'s app."],
        [
            f"An earlier plan for {who}'s app used {dropped}, but we dropped it.",
            f"If {who}'s app ever grew tenfold, we might look at {imagined}.",
        ],
        f"Which database did we decide on for {who}'s app? Give only its name.",
        chosen,
    )


def _causal_chain(draw: Draw) -> Item:
    who, causes = draw.person(), draw.sample(_MISHAPS, 3)
    links = draw.sample(["power cut", "road closure", "staff shortage", "network outage"], 3)
    effects = draw.sample(["late delivery", "missed deadline", "cancelled party", "lost order"], 3)
    chains = [
        (f"The {cause} caused {who}'s {link}.", f"That {link} led to {who}'s {effect}.")
        for cause, link, effect in zip(causes, links, effects, strict=True)
    ]
    said = [" ".join(chain) for chain in chains]
    question = f"What was the root cause of {who}'s {effects[0]}? Answer in one word."
    return draw.item(said[:1], said[1:], question, causes[0])


def _code_dependency(draw: Draw) -> Item:
    who, tables = draw.person().lower(), draw.sample(_TABLES, 3)
    helpers = [f"load_{number}" for number in draw.numbers(3)]
    lines = [f'def {name}(): return read("{table}")' for name, table in zip(helpers, tables, strict=True)]
    needed = [lines[0], f"def {who}_report(): return {helpers[0]}()"]
    code = draw.sample([*needed, *lines[1:]], 4)
    return Item(
        [draw.told("Here is the module:\n" + "\n".join(code))],
        min(needed, key=code.index),
        f"Which table does {who}_report() end up reading? Give only its name.",
        tables[0],
    )


def _revisions(draw: Draw) -> Item:
    who, rooms = draw.person(), draw.numbers(4)
    said = [
        f"{who}'s meeting is in room {rooms[0]}.",
        f"{who}'s meeting has moved to room {rooms[1]}.",
        f"{who}'s meeting has moved again, to room {rooms[2]}.",
        f"{who}'s lunch is in room {rooms[3]}.",
    ]
    exchanges = [draw.told(message) for message in (*said[:2], " ".join(draw.sample(said[2:], 2)))]
    return Item(exchanges, said[2], f"Which room is {who}'s meeting in now?", rooms[2])


def _multi_hop(draw: Draw) -> Item:
    who, crates, cities = draw.person(), draw.numbers(3), draw.sample(_CITIES, 3)
    said = [f"Crate {crate} went to {city}." for crate, city in zip(crates, cities, strict=True)]
    facts = [f"{who}'s parcel is in crate {crates[0]}.", said[0]]
    return draw.item(facts, said[1:], f"Which city did {who}'s parcel go to?", cities[0])


def _graph_walk(draw: Draw) -> Item:
    nodes = draw.numbers(5)
    edges = [f"Node {a} links to {b}." for a, b in zip(nodes, nodes[1:] + nodes[:1], strict=True)]
    question = f"Start at node {nodes[0]} and follow two links. Which node do you reach? Give only that node."
    return draw.item(edges[:2], edges[2:], question, nodes[2])


def _second_request(draw: Draw) -> Item:
    who, names = draw.person(), draw.sample(_BIRDS, 3)
    request = f"Suggest a name for {who}'s boat."
    question = f"What was the second name that you suggested for {who}'s boat? Give only that name."
    exchanges = [(request, f"How about {name}?") for name in names]
    return Item(exchanges, exchanges[0][1], question, names[1])


def _key_value(draw: Draw, *, both_ends: bool = False) -> Item:
    keys = [f"{draw.choice('abcdef')}{draw.getrandbits(16):04x}{draw.choice('abcdef')}" for _ in range(4)]
    values = draw.numbers(4)
    pairs = [f'"{key}": {value}' for key, value in zip(keys, values, strict=True)]
    question = f'What is the value of the key "{keys[0]}"?'
    data = "Store this data: {" + ", ".join(draw.sample(pairs, 4)) + "}"
    return Item([draw.told(data)], pairs[0], question, values[0], opening=question if both_ends else "")


@dataclass(frozen=True)
class Task:
    name: str
    make: Callable[[Draw], Item]
    candidates: str  # a pattern for anything that could be an answer to this task
    answer_first: bool = False

    def grade(self, item: Item, reply: str) -> bool:
        """Whether the reply gives the answer and no other candidate. It may repeat the question's words."""
        pattern = re.compile(rf"(?<![a-z0-9])(?:{self.candidates})(?![a-z0-9])", re.IGNORECASE)
        reply = re.sub(r"(?<=\d),(?=\d{3}\b)", "", reply)
        named = {word.lower() for word in pattern.findall(reply)} - set(pattern.findall(item.question))
        if self.answer_first and not re.match(rf"[\W_]*{item.answer}", reply, re.IGNORECASE):
            return False
        return named == {item.answer.lower()}


TASKS = (
    Task("exact string", _exact_string, _NUMBER),
    Task("instruction", _instruction, "|".join(_TREES), answer_first=True),
    Task("entity attribute", _attribute, "|".join(_COLOURS)),
    Task("design decision", _decision, "|".join(_DATABASES)),
    Task("causal chain", _causal_chain, "|".join(_MISHAPS)),
    Task("code dependency", _code_dependency, "|".join(_TABLES)),
    Task("conflicting revisions", _revisions, _NUMBER),
    Task("multi-hop", _multi_hop, "|".join(_CITIES)),
    Task("graph walk", _graph_walk, _NUMBER),
    Task("second of several requests", _second_request, "|".join(_BIRDS)),
    Task("key-value", _key_value, _NUMBER),
    Task("key-value, asked at both ends", lambda draw: _key_value(draw, both_ends=True), _NUMBER),
)
