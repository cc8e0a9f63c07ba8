"""Evidence within Δ* with one part of retrieval taken away at a time.

python -m benchmarks.ablation DATA [--vectors FILE]
"""

from unittest.mock import patch

from benchmarks import embedding, evidence
from ctxkeeper.retrieval import gate, search, signals

SIGNALS = {
    "sentence vectors": ("best_sentence",),
    "speakers": ("named_speaker", "user_said"),
    "dates and time words": ("in_period", "tells_time"),
    "first person and fresh terms": ("first_person", "fresh_terms"),
}


def patched(method, *patches):
    """The method, answering each question under those patches."""

    def build(history):
        ask = method(history)
        for one in patches:
            ask = one(ask)
        return ask

    return build


def without(*names):
    return patch.dict(signals.WEIGHTS, dict.fromkeys(names, (0, 0)))


def main():
    options = evidence.arguments(__doc__).parse_args()
    policies = {"retrieval": {"embedder": embedding.minilm(options.vectors)}}
    whole = evidence.ctxkeeper(policies)
    always = patch.object(gate, "need", lambda query, found, is_far, *_: gate.Need(is_far, 1, "always"))
    methods = {
        "Everything": whole,
        "No embedder": evidence.ctxkeeper({"retrieval": {"embedder": False}}),
        "No word matching": patched(whole, patch.object(signals, "MAX_TERMS", 0)),
        "No neighbours": patched(
            whole, without("answers_match", "topic_around"), patch.dict(signals.LENT, clear=True)
        ),
        **{f"No {group}": patched(whole, without(*names)) for group, names in SIGNALS.items()},
        "No second hop": patched(whole, patch.object(search, "HOP_WEIGHT", 0)),
        "No gate": patched(whole, always),
        "No fact capture": evidence.ctxkeeper(policies | {"state_block": {"capture": False}}),
    }
    evidence.compare(methods, options)


if __name__ == "__main__":
    main()
