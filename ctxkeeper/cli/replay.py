"""`ctxkeeper replay`: compares configs on saved conversations, and checks expectations of them."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

DEFAULTS = "defaults"

ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model", "-m", metavar="NAME", help="The model to count and price for. Default: the file's."
    ),
]
ApiOption = Annotated[
    Literal["chat", "responses", "messages"] | None,
    typer.Option(case_sensitive=False, help="The format, if it is not recognised."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]


def replay(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Transcripts in JSON or JSON Lines.")
    ],
    config: Annotated[
        list[str] | None,
        typer.Option("--config", "-c", metavar="YAML", help=f"A config file, or '{DEFAULTS}'. Repeatable."),
    ] = None,
    model: ModelOption = None,
    expect: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT[@TURNS]",
            help="Fail unless the text is within Δ* in the last request, or @40, @10-40 or @10-. Repeatable.",
        ),
    ] = None,
    max_cost: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AMOUNT", help="Fail above 2.50 (dollars), 60% (of the cost without) or '50000 units'."
        ),
    ] = None,
    api: ApiOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare configs on your logs. Exits with 1 if any config misses an expectation."""
    from rich.console import Console

    from ctxkeeper.config.loading import load_config
    from ctxkeeper.inspection import summaries
    from ctxkeeper.inspection.comparison import Outcome
    from ctxkeeper.inspection.expectations import CostCeiling, Expectations, InReach
    from ctxkeeper.inspection.files import read_transcript
    from ctxkeeper.inspection.replay import Replay

    expectations = Expectations(
        [*map(InReach.parse, expect or ())], [*map(CostCeiling.parse, max_cost or ())]
    )
    configs = {name: load_config(None if name == DEFAULTS else name) for name in config or [DEFAULTS]}
    recordings = [recording for file in files for recording in read_transcript(file, api)]
    with summaries.progress(len(configs) * sum(len(recording.ends) for recording in recordings)) as advance:
        outcomes = [
            Outcome.of(
                name, [Replay(recording, settings, model) for recording in recordings], expectations, advance
            )
            for name, settings in configs.items()
        ]

    passed = all(outcome.passed for outcome in outcomes)
    if as_json:
        figures = {"passed": passed, "conversations": len(recordings)}
        print(json.dumps({**figures, "configs": [outcome.as_json() for outcome in outcomes]}, indent=2))
    else:
        Console().print(summaries.comparison_view(outcomes, len(recordings)))
    if not passed:
        raise typer.Exit(1)
