"""`ctxkeeper calibrate`: its options, its questions to the user and its summary."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from ctxkeeper.calibration import Calibration, Findings

_RESUME = "The answers so far are saved, and the same command resumes from them."


def calibrate(
    model: Annotated[str, typer.Option("--model", "-m", help="The model to measure.")],
    out: Annotated[Path, typer.Option(help="The folder for the config, the page and the raw results.")],
    base_url: Annotated[
        str | None, typer.Option(help="Any compatible server, such as http://localhost:11434/v1.")
    ] = None,
    api: Annotated[
        Literal["chat", "responses", "messages"] | None, typer.Option(help="The wire format.")
    ] = None,
    api_key_env: Annotated[
        str | None, typer.Option(help="The variable that holds the key. No other key is sent to --base-url.")
    ] = None,
    context: Annotated[
        str | None, typer.Option(help="The longest conversation to test. By default 32k, or what fits.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A third of the requests; wider intervals.")] = False,
    rounds: Annotated[
        int | None, typer.Option(help="Conversations at each length: 9, or 3 if quick.")
    ] = None,
    remedies: Annotated[bool, typer.Option(help="Measure what each policy and the config gain.")] = True,
    tolerance: Annotated[
        float, typer.Option(help="The share of recall that the effective length may lose.")
    ] = 0.15,
    seed: Annotated[int, typer.Option(help="Another seed gives other facts and filler.")] = 0,
    transcript: Annotated[
        Path | None, typer.Option(help="Your own conversation, to use as filler. It is sent to the model.")
    ] = None,
    hf_config: Annotated[
        str | None, typer.Option(help="The model's config.json, or its Hugging Face repository, for a prior.")
    ] = None,
    max_cost: Annotated[
        float | None, typer.Option(help="Stop before spending more US dollars than this.")
    ] = None,
    price: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="IN OUT", help="Dollars for a million tokens, in place of the list price."),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Spend without asking. This never overwrites a config.")
    ] = False,
) -> None:
    """Measure a model's recall by distance, and write its config."""
    from ctxkeeper.calibration import Calibration, CalibrationError
    from ctxkeeper.cli.connect import connect

    client, model = connect(None, api, model, base_url, api_key_env)
    calibration = Calibration(
        client,
        model,
        out,
        api=api,
        context=context,
        quick=quick,
        rounds=rounds,
        remedies=remedies,
        tolerance=tolerance,
        seed=seed,
        transcript=transcript,
        hf_config=hf_config,
        max_cost=max_cost,
        price=price,
    )
    _announce(calibration, max_cost)
    if not (yes or _agrees("Go ahead?")):
        typer.echo("Nothing was sent. --yes goes ahead without asking.")
        raise typer.Exit(1)
    try:
        findings = _run(calibration, may_ask=not yes)
    except KeyboardInterrupt:
        typer.echo(f"Interrupted. {_RESUME}", err=True)
        raise typer.Exit(130) from None
    except CalibrationError as error:
        raise CalibrationError(f"{error} {_RESUME}" if calibration.answered else str(error)) from None
    _summarise(findings)


def _agrees(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:  # nobody is there to answer
        typer.echo()
        return False


def _announce(calibration: "Calibration", max_cost: float | None) -> None:
    typer.echo(calibration.prior.describe())
    typer.echo(f"Testing conversations of up to {calibration.context:,} tokens.")
    typer.echo(calibration.estimate)
    if calibration.answered:
        typer.echo(f"Resuming: {calibration.answered:,} are already answered, and will not be sent again.")
    if max_cost is not None and (calibration.estimate.cost or 0) > max_cost:
        typer.echo("That is above --max-cost, so the run will probably stop early.")


def _run(calibration: "Calibration", *, may_ask: bool) -> "Findings":
    from rich import progress
    from rich.console import Console

    from ctxkeeper.calibration import Progress
    from ctxkeeper.calibration.cost import dollars

    console = Console(stderr=True)
    columns = (
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=calibration.estimate.requests)

        def show(now: Progress) -> None:
            label = f"{now.stage}, {dollars(now.spent)} spent" if now.spent else now.stage
            bar.update(task, completed=now.done, description=label)
            if not console.is_terminal and now.done % 25 == 0:
                typer.echo(f"{now.done}/{now.total} {label}", err=True)

        def may_overwrite(path: Path) -> bool:
            bar.stop()
            return may_ask and _agrees(f"Overwrite {path}?")

        return calibration.run(show, may_overwrite)


def _summarise(findings: "Findings") -> None:
    from ctxkeeper.calibration.cost import dollars

    lines = ["", findings.verdict, *(f"{name}: {value} ({note})" for name, value, note in findings.headlines)]
    if findings.left_out:
        failed = "; ".join(f"{task} ({findings.controls[task]})" for task in findings.left_out)
        lines.append(f"Left out after their short-context controls: {failed}.")
    if findings.errors:
        lines.append(f"{findings.errors:,} requests failed and are not counted. Run again to retry them.")
    if gains := findings.gains:
        lines += ["", "Distant facts recalled, against the untouched request:"]
        lines += [
            f"  {arm:<21} {gain.score} against {gain.untouched.right}: {gain}" for arm, gain in gains.items()
        ]
    if findings.cost:
        lines.append(f"Spent: {dollars(findings.cost)}")
    settings = f"delta_star: {findings.delta_star}, max_prompt_tokens: {findings.max_prompt_tokens}"
    guessed = "" if findings.fit.curve else "; guessed, not measured"
    lines += ["", f"Config: {findings.config_path} ({settings}{guessed})", f"Page:   {findings.page_path}"]
    typer.echo("\n".join(lines))
