"""Real requests and agent runs against the strict fake provider.

python -m benchmarks.conformance DATA
"""

import argparse
import copy
import gzip
import json
import logging
from collections import Counter
from pathlib import Path

from benchmarks import conversion
from ctxkeeper import BudgetError, Keeper
from tests.support import contract, reasoning
from tests.support.provider import FakeProvider, Refusal, request

RECORDED = {
    "chat": "openai_chat_200",
    "responses": "openai_responses_200",
    "messages": "anthropic_messages_200",
}
# Claude's tokenizer counts about this many tokens for each of o200k_base.
USAGE_SCALE = {"chat": 1.0, "responses": 1.0, "messages": 1.45}


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def recorded(data):
    requests = [
        (api, row["request"])
        for api, name in RECORDED.items()
        for row in lines(data / "recorded-requests" / f"{name}.jsonl")
    ]
    print(
        "| Δ*, budget | Unchanged | Rewritten and valid | Cannot fit | Refused | Over budget |"
        "\n|---|---|---|---|---|---|"
    )
    for delta_star, budget in [(10**7, 10**7), (512, 2048), (256, 800), (128, 400), (64, 150)]:
        facts = {"units": "Use metric."} if 128 <= budget // 4 < 1000 else {}
        keeper = Keeper({"delta_star": delta_star, "max_prompt_tokens": budget, "facts": facts})
        tally = Counter()
        for api, body in requests:
            original = copy.deepcopy(body)
            try:
                prepared = keeper.prepare(body, api)
                contract.validate(api, prepared.request, prepared.headers)
            except BudgetError:
                tally["cannot fit"] += 1
            except Refusal as refusal:
                tally["refused"] += 1
                logging.error("%s refused: %s", api, refusal)
            else:
                is_bounded = not any(
                    "provider manages" in note or "passed through" in note for note in prepared.report.notes
                )
                tally["over"] += is_bounded and contract.count_tokens(api, prepared.request) > budget
                tally["unchanged" if prepared.request == original else "rewritten"] += 1
            assert body == original
        cells = (tally[key] for key in ("unchanged", "rewritten", "cannot fit", "refused", "over"))
        print(f"| {delta_star:,}, {budget:,} | " + " | ".join(map(str, cells)) + " |")


class Run:
    """One history, replayed request by request with a restart in the middle."""

    def __init__(self, api, config, tally, requests, **fields):
        self.api, self.config, self.tally, self.fields = api, config, tally, fields
        self.provider = FakeProvider(usage_scale=USAGE_SCALE[api], keep=1)
        self.keeper = Keeper(config)
        self.until_restart = requests // 2
        self.last_thinking = None

    def send(self, history):
        """The body that the provider received."""
        self.until_restart -= 1
        if self.until_restart == 0:
            self.keeper = Keeper(self.config)
        body = request(self.api, history, **self.fields)
        self.keeper.warm(body, self.api)  # no model takes time to reply here, so the index would lag
        prepared = self.keeper.prepare(body, self.api)
        self.tally.update(requests=1, cuts=bool(prepared.report.cut))
        try:
            self.keeper.observe(prepared, self.provider.answer(self.api, prepared.request, prepared.headers))
        except Refusal as refusal:
            self.tally["refused"] += 1
            logging.error("%s refused: %s", self.api, refusal)
        received = self.provider.last
        self.tally["over"] += received.tokens > self.config["max_prompt_tokens"]
        if self.last_thinking:
            self.tally.update(thought=1, valid=self._is_valid(received))
        return received.body

    def think(self, body, reply):
        """The reply's items, opened by reasoning that is signed to the request."""
        if self.api == "messages":
            self.last_thinking = reasoning.sign_thinking(body, "I should take the next step.")
            return [{**reply[0], "content": [self.last_thinking, *reply[0]["content"]]}]
        signature = reasoning.sign_reasoning(body, self.provider.ledger)
        self.last_thinking = {
            "type": "reasoning",
            "id": f"rs_{self.tally['requests']}",
            "summary": [],
            "encrypted_content": signature,
        }
        return [self.last_thinking, *reply]

    def _is_valid(self, received):
        if self.api == "responses":
            return self.last_thinking in received.items and self.last_thinking["id"] not in received.dropped
        return any(
            block == self.last_thinking and f"messages.{at}.content.{slot}" not in received.dropped
            for at, message in enumerate(received.items)
            for slot, block in enumerate(contract.blocks(message["content"]))
        )


def replay_chat(api, messages, config, tally, *, thinking=False):
    system, *turns = messages
    fields = {"system": system["content"]} if api == "messages" else {}
    history = [] if fields else [system]
    run = Run(api, config, tally, sum(message["role"] == "assistant" for message in turns), **fields)
    for before, message in zip(messages, turns, strict=False):
        if message["role"] == "assistant" and before["role"] in ("user", "tool"):
            body = run.send(history)
            reply = conversion.to_format(api, message)
            history += run.think(body, reply) if thinking else reply
        else:
            conversion.append(api, history, message)


def replay_items(row, config, tally):
    items = row["input"] + row["output"]
    is_input = [item.get("role") == "user" or item.get("type", "").endswith("_output") for item in items]
    ends = [
        at + 1 for at in range(len(items)) if is_input[at] and not (at + 1 < len(items) and is_input[at + 1])
    ]
    run = Run("responses", config, tally, len(ends), **({"tools": row["tools"]} if row["tools"] else {}))
    for end in ends:
        if _is_valid_untouched(items[:end]):
            run.send(items[:end])


def _is_valid_untouched(items):
    try:
        contract.validate("responses", request("responses", items))
    except Refusal:  # between two results of one reply
        return False
    return True


def agents(data):
    coding = json.loads((data / "coding-session" / "messages.json").read_text(encoding="utf-8"))
    airline = json.loads(gzip.decompress((data / "tau-bench" / "gpt-4o-airline.json.gz").read_bytes()))
    responses = lines(data / "responses-agent" / "nemo_gym_responses.jsonl")
    print(
        "\n| Run | Δ*, budget | Requests | Cuts | Refused | Over budget | Last reasoning valid |"
        "\n|---|---|---|---|---|---|---|"
    )

    def row(name, limits, play):
        for delta_star, budget in limits:
            tally = Counter()
            play({"delta_star": delta_star, "max_prompt_tokens": budget}, tally)
            valid = f"{tally['valid'] / tally['thought']:.1%}" if tally["thought"] else "n/a"
            cells = (tally[key] for key in ("requests", "cuts", "refused", "over"))
            print(
                f"| {name} | {delta_star:,}, {budget:,} | " + " | ".join(map(str, cells)) + f" | {valid} |",
                flush=True,
            )

    large = [(4096, 16384), (8192, 32768), (16384, 65536)]
    for api in contract.APIS:
        row(
            f"Coding session, {api}",
            large,
            lambda config, tally, api=api: replay_chat(api, coding, config, tally, thinking=api != "chat"),
        )
    row(
        "tau-bench, 200 runs",
        [(512, 2500), (1024, 4096)],
        lambda config, tally: [replay_chat("chat", run["traj"], config, tally) for run in airline],
    )
    row(
        "Responses, 10 runs",
        [(2048, 8192), (4096, 16384)],
        lambda config, tally: [replay_items(run, config, tally) for run in responses],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", choices=["recorded", "agents"])
    arguments = parser.parse_args()
    logging.getLogger("ctxkeeper").setLevel(logging.ERROR)
    for check in (recorded, agents):
        if arguments.only in (None, check.__name__):
            check(arguments.data)


if __name__ == "__main__":
    main()
