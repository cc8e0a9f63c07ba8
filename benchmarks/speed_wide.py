"""Every interface, format and store, at the median and the 99th percentile."""

import asyncio
import base64
import io
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from statistics import median, quantiles

from PIL import Image

import ctxkeeper
from benchmarks import conversion
from benchmarks.synthetic import MODEL, Writer, chat, timed
from tests.support.provider import FakeProvider, request, resource, sdk_client

TURNS = 100
PAUSE = 0.03  # stands for the model's reply, during which indexing goes on
SIZES = {"10K": 10_000, "100K": 100_000}


def row(case, seconds):
    """`seconds` holds one list of timings for each size."""
    cells = []
    for timings in seconds:
        worst = quantiles(timings, n=100, method="inclusive")[-1] if len(timings) > 1 else timings[0]
        cells += [f"{median(timings) * 1000:,.1f}", f"{worst * 1000:,.1f}"]
    print(f"| {case} | " + " | ".join(cells) + " |", flush=True)


def config(tokens, **more):
    return {"max_prompt_tokens": tokens // 2, **more}


def growing(tokens, kind="prose"):
    """A history of that size, and then one more turn at a time."""
    if kind in ("prose", "code", "cjk"):
        messages = chat(tokens + TURNS * 220, seed=tokens + 1, kind=kind)
    else:
        messages = {"images": with_images, "tools": tool_loop}[kind](tokens + TURNS * 220)
    return [messages[:end] for end in range(len(messages) - 2 * TURNS, len(messages) + 1, 2)]


def with_images(tokens):
    messages = chat(tokens, seed=3)
    for at in range(1, len(messages), 20):
        file = io.BytesIO()
        Image.effect_noise((256, 256), at % 90 + 10).save(file, "PNG")
        image = {"url": f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"}
        content = [
            {"type": "text", "text": messages[at]["content"]},
            {"type": "image_url", "image_url": image},
        ]
        messages[at] = {"role": "user", "content": content}
    return messages


def tool_loop(tokens):
    writer, messages = Writer(4), chat(110, seed=4)
    for step in range(tokens // 220):
        function = {"name": "read", "arguments": json.dumps({"path": "/".join(writer.words(3))})}
        calls = [{"id": f"call_{step}", "type": "function", "function": function}]
        messages += [
            {"role": "assistant", "content": None, "tool_calls": calls},
            {"role": "tool", "tool_call_id": f"call_{step}", "content": writer.code(180)},
        ]
    return messages


def body(api, messages):
    """The request in that format, parsed afresh."""
    items = [item for message in messages[1:] for item in conversion.to_format(api, message)]
    return json.loads(json.dumps(request(api, items)))


def each_turn(histories, api, keeper, send, name=None):
    first = body(api, histories[0])
    keeper.warm(first, api, conversation=name)
    send(first)
    timings = []
    for messages in histories[1:]:
        timings.append(timed(send, body(api, messages)))
        time.sleep(PAUSE)
    return timings


def prepared(tokens, api="chat", kind="prose", *, only_cuts=False, **settings):
    keeper, name, cuts = ctxkeeper.Keeper(config(tokens, **settings)), uuid.uuid4().hex, []

    def send(sent):
        cuts.append(keeper.prepare(sent, api, conversation=name).report.cut)

    timings = each_turn(growing(tokens, kind), api, keeper, send, name)
    if settings:
        keeper.delete(name)
    return [seconds for seconds, cut in zip(timings, cuts[1:], strict=True) if cut] if only_cuts else timings


def through_sdk(url, tokens, api, *, wrapped, streamed=False, asynchronous=False):
    keeper = ctxkeeper.Keeper(config(tokens, **({} if wrapped else {"policies": {"retrieval": False}})))
    client = sdk_client(url, api, asynchronous=asynchronous)
    create = resource(ctxkeeper.wrap(client, keeper=keeper) if wrapped else client, api).create

    def first_event(sent):
        with create(**sent, stream=True) as stream:
            next(iter(stream))

    with asyncio.Runner() as runner:
        send = (
            first_event
            if streamed
            else lambda sent: runner.run(create(**sent)) if asynchronous else create(**sent)
        )
        return each_turn(growing(tokens), api, keeper, send)


def session(url, tokens, store=None):
    """The timings of its turns; with a store, of its first turn on another worker instead."""
    histories = growing(tokens)
    options = {"model": MODEL, "api": "chat", "id": uuid.uuid4().hex, "config": config(tokens, store=store)}
    chat = ctxkeeper.ChatSession(sdk_client(url, "chat"), history=histories[0][1:-1], **options)
    chat.send("Hello again.")
    chat.keeper.warm(request("chat", chat.history), conversation=options["id"])
    timings = []
    for messages in histories[1 : 11 if store else None]:
        if store:
            chat = ctxkeeper.ChatSession(sdk_client(url, "chat"), **options)
        timings.append(timed(chat.send, messages[-1]["content"]))
        time.sleep(PAUSE)
    return timings


def hundred_at_once(url, tokens):
    """Seconds for each turn, when 100 conversations of a tenth of that size each take one at the same moment."""
    keeper = ctxkeeper.Keeper(config(tokens // 5))
    create = ctxkeeper.wrap(sdk_client(url, "chat", asynchronous=True), keeper=keeper).chat.completions.create
    chats = [chat(tokens // 10 + 1_100, seed) for seed in range(100)]

    async def everyone(end):
        await asyncio.gather(
            *(create(model=MODEL, messages=messages[: len(messages) - end]) for messages in chats)
        )

    timings = []
    with asyncio.Runner() as runner:
        for end in range(10, -1, -2):
            for messages in chats:  # stands for the replies, during which indexing goes on
                keeper.warm({"model": MODEL, "messages": messages[: len(messages) - end - 2]})
            timings.append(timed(runner.run, everyone(end)) / 100)
    return timings[1:]


def command(folder, tokens, *arguments):
    log, settings = Path(folder, "log.json"), Path(folder, "config.yaml")
    log.write_text(json.dumps({"model": MODEL, "messages": chat(tokens, seed=9)}), encoding="utf-8")
    settings.write_text(json.dumps(config(tokens)), encoding="utf-8")
    line = [sys.executable, "-m", "ctxkeeper", *arguments, str(log), "--config", str(settings)]
    return [timed(subprocess.run, line, check=True, capture_output=True, cwd=folder)]


def _serve(connection):
    with FakeProvider(keep=1) as provider:
        connection.send(provider.url)
        connection.recv()


def table(postgres):
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=_serve, args=[theirs], daemon=True)
    server.start()
    url = ours.recv()
    print(
        "\n| Milliseconds | "
        + " | ".join(f"{size} {figure}" for size in SIZES for figure in ("median", "p99"))
        + " |"
    )
    print("|---" * (1 + 2 * len(SIZES)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        sqlite = f"sqlite:///{folder}/chats.db"
        cases = {
            "`Keeper`, Chat Completions": prepared,
            "`Keeper`, Responses": lambda n: prepared(n, "responses"),
            "`Keeper`, Messages": lambda n: prepared(n, "messages"),
            **{
                f"`Keeper`, {kind}": lambda n, kind=kind: prepared(n, kind=kind)
                for kind in ("code", "cjk", "images", "tools")
            },
            "`Keeper`, a turn with a cut": lambda n: prepared(n, only_cuts=True),
            "`Keeper`, SQLite": lambda n: prepared(n, store=sqlite),
            **({"`Keeper`, PostgreSQL": lambda n: prepared(n, store=postgres)} if postgres else {}),
            "Bare OpenAI SDK": lambda n: through_sdk(url, n, "chat", wrapped=False),
            "`wrap`, OpenAI": lambda n: through_sdk(url, n, "chat", wrapped=True),
            "`wrap`, OpenAI, async": lambda n: through_sdk(url, n, "chat", wrapped=True, asynchronous=True),
            "Bare Anthropic SDK": lambda n: through_sdk(url, n, "messages", wrapped=False),
            "`wrap`, Anthropic": lambda n: through_sdk(url, n, "messages", wrapped=True),
            "First streamed event, bare": lambda n: through_sdk(url, n, "chat", wrapped=False, streamed=True),
            "First streamed event, `wrap`": lambda n: through_sdk(
                url, n, "chat", wrapped=True, streamed=True
            ),
            "`ChatSession`": lambda n: session(url, n),
            "`ChatSession`, resumed from SQLite": lambda n: session(url, n, sqlite),
            "100 chats at once, each a tenth of the size; a turn": lambda n: hundred_at_once(url, n),
            "`ctxkeeper inspect --html`, whole log": lambda n: command(
                folder, n, "inspect", "--html", f"{n}.html"
            ),
            "`ctxkeeper replay`, whole log": lambda n: command(folder, n, "replay"),
        }
        for case, measure in cases.items():
            row(case, [measure(tokens) for tokens in SIZES.values()])
    ours.send(None)
