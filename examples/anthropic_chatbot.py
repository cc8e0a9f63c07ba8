"""An async chatbot on Claude that resumes where it stopped. Needs ANTHROPIC_API_KEY. An empty line ends it.

The conversation is kept in chats.db, in the current folder.
"""

import asyncio
from contextlib import suppress

from anthropic import AsyncAnthropic

import ctxkeeper


async def main():
    session = ctxkeeper.AsyncChatSession(
        AsyncAnthropic(),
        model="claude-sonnet-5-6",
        system="You are a patient Spanish tutor.",
        config={"store": "sqlite:///chats.db"},
        id="spanish-lessons",
    )
    await session.pin("level", "A beginner who knows only the present tense.")
    await session.sync()
    print(f"[{len(session.history)} earlier messages]")

    while message := input("you> ").strip():
        async for text in session.stream(message):
            print(text, end="", flush=True)
        print()


with suppress(EOFError, KeyboardInterrupt):
    asyncio.run(main())
