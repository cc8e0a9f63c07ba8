"""What lies between the facts: small talk generated from a seed, or the user's own transcript."""

import itertools
import random
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

from ctxkeeper.calibration.tasks import Exchange
from ctxkeeper.errors import ConfigError
from ctxkeeper.formats import format_of
from ctxkeeper.formats.meter import Meter
from ctxkeeper.inspection.files import read_transcript
from ctxkeeper.media import ImagePricing
from ctxkeeper.text import digest
from ctxkeeper.tokens import Counter

Filler = Callable[[random.Random], Iterator[Exchange]]  # never runs out

_LONGEST_PIECE = 2000  # characters

# Each subject has: things to do | what they depend on | what goes wrong.
_SUBJECTS = (
    "baking sourdough, making fresh pasta, roasting vegetables, thickening a sauce"
    "| the heat of the pan, the resting time, the amount of salt, the quality of the flour"
    "| a soggy middle, a bitter taste, uneven cooking",
    "growing tomatoes, pruning roses, starting a compost heap, sowing a lawn"
    "| the drainage, the hours of sun, the depth of the soil, the watering routine"
    "| wilting leaves, root rot, a plague of slugs",
    "learning the guitar, reading sheet music, singing in a choir, recording at home"
    "| the tempo, your posture, the tuning, the sound of the space"
    "| a wandering rhythm, sore fingers, a muddy tone",
    "running on trails, swimming lengths, lifting weights, stretching after work"
    "| the warm-up, your breathing, the rest days, the weekly load"
    "| stiff shoulders, early fatigue, a long plateau",
    "photographing birds, shooting at dusk, editing portraits, printing large pictures"
    "| the shutter speed, the direction of the light, the background, the choice of lens"
    "| motion blur, harsh shadows, a grainy image",
    "learning Italian, memorising vocabulary, following fast speech, writing short essays"
    "| the review schedule, the pronunciation, the choice of reading, daily exposure"
    "| mixed-up tenses, a halting delivery, fading motivation",
    "painting a hallway, hanging shelves, sealing a window, sanding a floor"
    "| the state of the surface, the drying time, the measurements, the ventilation"
    "| peeling edges, hairline cracks, a crooked finish",
    "packing light, planning a rail journey, camping by the coast, travelling with children"
    "| the season, the connection times, the weight of the bags, the daily budget"
    "| a rushed itinerary, surprise fees, a sleepless night",
    "chairing a workshop, writing a proposal, giving feedback, training a new colleague"
    "| the agenda, the audience, the follow-up, the level of detail"
    "| a drifting discussion, vague goals, silent disagreement",
    "testing old software, reviewing a patch, profiling a slow page, automating backups"
    "| the size of each change, the logging, the edge cases, the documentation"
    "| flaky results, creeping complexity, a hidden bottleneck",
    "watching meteors, setting up a telescope, finding the planets, sketching the moon"
    "| the darkness of the sky, the steadiness of the mount, the magnification, the forecast"
    "| a fogged mirror, a shaky view, cold hands",
    "throwing pots, knitting a scarf, carving spoons, binding a notebook"
    "| the tension, the sharpness of the tools, the raw material, the order of the steps"
    "| a warped shape, ragged seams, wasted material",
)
_QUESTIONS = (
    "How do people get good at {doing}?",
    "(A friend|A neighbour|My cousin) has taken up {doing}. What (matters most|should come first)?",
    "When {doing}, how much does {factor} (really|actually) matter?",
    "(Last week|Yesterday|On Sunday) I tried {doing} and ended up with {trouble}. What went wrong?",
    "Is there (a simple|a reliable|a cheap) way to avoid {trouble} when {doing}?",
    "Could you explain how {factor} affects {doing}?",
    "(An article|A podcast|A video) claimed that {doing} is all about {factor}. Is that (true|fair)?",
    "What separates beginners from experts at {doing}?",
    "Different subject: {doing}. Where do (newcomers|most people) go wrong?",
)
_ANSWERS = (
    "With {doing}, {factor} (usually|often|nearly always) matters more than {other}.",
    "(Start|Begin) by (checking|looking at|thinking about) {factor}, and leave {other} for later.",
    "The (usual|classic|commonest) complaint is {trouble}, which tends to trace back to {factor}.",
    "It helps to change one thing at a time, (starting with|such as) {factor}.",
    "(Experienced people|Teachers|Old hands) pay close attention to {factor}, because it is easy to misjudge.",
    "If you run into {trouble}, (slow down|take a break|go back a step) and reconsider {factor}.",
    "A few notes on {factor} will show a pattern within (a week|a month|a few attempts).",
    "Opinions differ about {factor}, so (a small trial|a quick comparison) is worth more than any guide.",
    "Expensive equipment (rarely|seldom) cures {trouble}.",
    "Once {factor} is under control, {other} becomes (much|far|a little) easier to judge.",
    "Progress at {doing} comes (in bursts|slowly at first|with repetition), and that is normal.",
    "Nobody gets {factor} right (straight away|every time|without practice).",
)


def small_talk(rng: random.Random) -> Iterator[Exchange]:
    while True:
        doings, factors, troubles = (part.strip().split(", ") for part in rng.choice(_SUBJECTS).split("|"))
        doing = rng.choice(doings)
        said = []
        for template in (rng.choice(_QUESTIONS), *rng.sample(_ANSWERS, rng.randint(2, 7))):
            factor, other = rng.sample(factors, 2)
            worded = re.sub(r"\((.*?)\)", lambda options: rng.choice(options[1].split("|")), template)
            said.append(worded.format(doing=doing, factor=factor, other=other, trouble=rng.choice(troubles)))
        yield said[0], " ".join(said[1:])


def _spoken(path: str | Path) -> Iterator[tuple[str, str]]:
    """The role and text of what was said in a file, without system prompts, reasoning or media."""
    meter = Meter(Counter("characters", len, margin=0), ImagePricing(32, 2_500))
    for recording in read_transcript(path):
        for snapshot, _ in recording.ends[-1:]:
            for item in snapshot.items:
                message = format_of(recording.api).read(item, meter)
                for part in message.parts:
                    if message.role != "system" and part.kind in ("text", "result") and part.text.strip():
                        yield message.role, part.text


def from_transcript(path: str | Path) -> tuple[Filler, str]:
    """Filler that reads a transcript in order from a random place, and a digest of it.

    Tool output counts as the user's text. A long message is spread over several exchanges.
    """
    exchanges: list[Exchange] = []
    waiting: list[str] = []
    for is_reply, run in itertools.groupby(_spoken(path), key=lambda message: message[0] == "assistant"):
        text = "\n\n".join(text for _, text in run)
        pieces = textwrap.wrap(text, _LONGEST_PIECE, replace_whitespace=False, break_on_hyphens=False)
        if is_reply:
            exchanges += zip(itertools.chain(waiting, itertools.repeat("Go on.")), pieces, strict=False)
            waiting = []
        else:
            exchanges += [(piece, "Go on.") for piece in pieces[:-1]]
            waiting = pieces[-1:]
    exchanges += [(piece, "Go on.") for piece in waiting]
    if not exchanges:
        raise ConfigError(f"{path} holds no conversation to use as filler. Give another, or none.")

    def read(rng: random.Random) -> Iterator[Exchange]:
        return itertools.islice(itertools.cycle(exchanges), rng.randrange(len(exchanges)), None)

    return read, digest(*itertools.chain(*exchanges)).hex()
