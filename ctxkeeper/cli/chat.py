"""`ctxkeeper chat`: its options."""

from pathlib import Path
from typing import Annotated, Literal

import typer


def chat(
    model: Annotated[
        str | None, typer.Option("--model", "-m", help="By default a small one, or the server's only one.")
    ] = None,
    provider: Annotated[
        Literal["openai", "anthropic"] | None,
        typer.Option(help="Whose SDK to use. By default, told from the model's name or the key that is set."),
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(help="Any compatible server, such as http://localhost:11434/v1.")
    ] = None,
    api_key_env: Annotated[
        str | None, typer.Option(help="The variable that holds the key. No other key is sent to --base-url.")
    ] = None,
    api: Annotated[
        Literal["chat", "responses", "messages"] | None, typer.Option(help="The wire format.")
    ] = None,
    config: Annotated[Path | None, typer.Option("--config", "-c", help="A YAML config.")] = None,
    system: Annotated[str | None, typer.Option("--system", "-s", help="The system prompt.")] = None,
    id: Annotated[
        str | None, typer.Option("--id", help="Save and resume under this name, in the config's store.")
    ] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="The longest reply.")] = None,
) -> None:
    """Chat with a model in the terminal. Type /help there for the commands."""
    from ctxkeeper.cli.chat_loop import ChatLoop
    from ctxkeeper.cli.connect import connect, reply_limit
    from ctxkeeper.config.loading import load_config
    from ctxkeeper.errors import ConfigError
    from ctxkeeper.session import ChatSession

    settings = load_config(config)
    if id is not None and settings.store is None:
        raise ConfigError(
            "--id needs a store. Give --config a file with the line 'store: sqlite:///chats.db'."
        )
    client, model = connect(provider, api, model, base_url, api_key_env)
    session = ChatSession(client, model, api=api, system=system, config=settings, id=id)
    loop = ChatLoop(session, {reply_limit(session.api, base_url): max_tokens} if max_tokens else {})
    raise typer.Exit(loop.run())
