"""A streaming chatbot on OpenAI. Needs OPENAI_API_KEY. An empty line ends it."""

from contextlib import suppress

from openai import OpenAI

import ctxkeeper

session = ctxkeeper.ChatSession(OpenAI(), model="gpt-6-luna", api="responses", system="You help plan meals.")
session.pin("diet", "Vegetarian, allergic to peanuts.")

with suppress(EOFError, KeyboardInterrupt):
    while message := input("you> ").strip():
        for text in session.stream(message):
            print(text, end="", flush=True)
        diet = session.last_reply.report.fact("diet")
        print(f"\n[the diet was {diet.after} tokens from the end of the request]")
