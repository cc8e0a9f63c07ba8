"""A support bot that keeps its own history. Needs OPENAI_API_KEY. An empty line ends it."""

from contextlib import suppress
from pathlib import Path

from openai import OpenAI

import ctxkeeper

client = ctxkeeper.wrap(OpenAI(), config=Path(__file__).with_name("support_bot.yaml"))
history = [{"role": "system", "content": "You answer questions for a bicycle shop."}]

with suppress(EOFError, KeyboardInterrupt):
    while message := input("you> ").strip():
        history.append({"role": "user", "content": message})
        reply = client.chat.completions.create(model="gpt-6-luna", messages=history).choices[0].message
        history.append({"role": "assistant", "content": reply.content})
        print(reply.content)
