"""A chatbot on llama.cpp, Ollama, vLLM or any other compatible server. An empty line ends it.

python examples/local_chatbot.py http://localhost:11434/v1 llama3.1
"""

import argparse
from contextlib import suppress
from pathlib import Path

from openai import OpenAI

import ctxkeeper

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("base_url")
parser.add_argument("model")
arguments = parser.parse_args()

session = ctxkeeper.ChatSession(
    OpenAI(base_url=arguments.base_url, api_key="none"),
    model=arguments.model,
    config=Path(__file__).with_name("small_local_model.yaml"),
    max_tokens=200,
)

with suppress(EOFError, KeyboardInterrupt):
    while message := input("you> ").strip():
        for text in session.stream(message):
            print(text, end="", flush=True)
        report = session.last_reply.report
        print(f"\n[{report.tokens_out} tokens sent; facts kept: {[fact.text for fact in report.facts]}]")
