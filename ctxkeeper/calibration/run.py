"""A calibration from start to finish: controls, the sweep, the fit, the remedies and the output files."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ctxkeeper.calibration import scenes
from ctxkeeper.calibration.cost import PriceList, estimate_cost
from ctxkeeper.calibration.endpoint import CalibrationError, Endpoint
from ctxkeeper.calibration.examiner import Examiner
from ctxkeeper.calibration.filler import from_transcript, small_talk
from ctxkeeper.calibration.findings import Findings, controls, passes, swept
from ctxkeeper.calibration.fit import Trial, fit
from ctxkeeper.calibration.page import render
from ctxkeeper.calibration.prior import Prior, from_server, read_config
from ctxkeeper.calibration.remedies import conversations, treated
from ctxkeeper.calibration.results import Notebook, Result
from ctxkeeper.calibration.tasks import TASKS, Task
from ctxkeeper.errors import ConfigError
from ctxkeeper.formats import Api
from ctxkeeper.providers.models import Prices, profile
from ctxkeeper.providers.tokens import estimate
from ctxkeeper.settings import parse_tokens

DEFAULT_CONTEXT = 32_000
LARGEST_CONTEXT = 10_000_000
MOST_ROUNDS = 200

_CONTROL_TOKENS = 130
_REASONING_REPLY, _PLAIN_REPLY = 300, 20  # tokens, for the estimate


class Progress(NamedTuple):
    stage: str
    done: int
    total: int
    spent: float


class Calibration:
    """Measures a model's recall by distance. Read `prior` and `estimate` first: only `run` spends anything.

    `client` is a sync OpenAI or Anthropic client. docs/calibration.md describes the other arguments.
    """

    def __init__(
        self,
        client: Any,
        model: str,
        out: str | Path,
        *,
        api: Api | None = None,
        context: int | str | None = None,
        quick: bool = False,
        rounds: int | None = None,
        remedies: bool = True,
        tolerance: float = 0.15,
        seed: int = 0,
        transcript: str | Path | None = None,
        hf_config: str | Path | None = None,
        max_cost: float | None = None,
        price: tuple[float, float] | None = None,
    ) -> None:
        rounds = (3 if quick else 9) if rounds is None else rounds
        self._profile = profile(model)
        prices = _price_list(price) if price else self._profile.prices
        _check(model, rounds, tolerance, max_cost, prices)
        self.out, self.tolerance = Path(out).expanduser(), tolerance
        if self.out.exists() and not self.out.is_dir():
            raise ConfigError(f"{self.out} is a file. The output needs a folder.")
        self._endpoint = Endpoint(client, model, api)
        self._declared = read_config(hf_config) if hf_config else None
        self.prior = self._prior()
        self.context = self._context(context)

        filler, filler_name = from_transcript(transcript) if transcript else (small_talk, None)
        self._builder = scenes.Builder(seed, filler, estimate)
        self._controls = [scenes.control(number) for number in range(3 if quick else 6)]
        self._sweep = scenes.sweep(self.context, rounds)
        # The policies add text, which must fit in the length tested and in the window.
        roomy = int(min(self.context * 0.9, (self._window or math.inf) * 0.75))
        self._remedies = scenes.remedies(roomy, rounds) if remedies else []
        self.estimate = estimate_cost(
            [
                (scenes.RULER.length, 1),
                *[(_CONTROL_TOKENS, 1)] * (len(TASKS) * len(self._controls)),
                *((plan.length, len(plan.slots)) for plan in self._sweep),
                *(conversation for plan in self._remedies for conversation in conversations(plan)),
            ],
            _REASONING_REPLY if self._endpoint.may_reason else _PLAIN_REPLY,
            prices,
        )

        settings = {
            "model": model,
            "server": self._endpoint.server,
            "api": self._endpoint.api,
            "context": self.context,
            "seed": seed,
            "transcript": filler_name,
        }
        self._notebook = Notebook(self.out, settings)
        self._examiner = Examiner(self._endpoint, self._notebook, prices, max_cost, self._window)

    @property
    def answered(self) -> int:
        """How many requests the output folder already answers."""
        return len(self._notebook.answered)

    def run(
        self,
        on_progress: Callable[[Progress], object] | None = None,
        may_overwrite: Callable[[Path], bool] | None = None,
    ) -> Findings:
        """Asks whatever is not yet answered, and writes the page and the config.

        An existing config is replaced only if `may_overwrite` agrees; otherwise the new one goes beside it.
        On CalibrationError, the page shows what there is and no config is written.
        """
        results: list[Result] = []
        try:
            self._notebook.begin()
            for stage, result in self._experiments(results):
                results.append(result)
                if on_progress:
                    on_progress(Progress(stage, len(results), self.estimate.requests, self._notebook.spent))
            findings = self._write_page(self._findings(results))
            return replace(findings, config_path=self._write_config(findings.config_text, may_overwrite))
        except CalibrationError as error:
            if swept(results):
                self._write_page(replace(self._findings(results), stopped=str(error)))
            raise
        except OSError as error:
            raise ConfigError(
                f"Cannot write in {self.out}: {error.strerror}. Choose another folder."
            ) from error

    def _experiments(self, results: Sequence[Result]) -> Iterator[tuple[str, Result]]:
        """Each stage depends on the `results` of those before it."""
        (ruler,) = self._ask(self._builder, scenes.RULER, TASKS)
        yield "Controls", ruler
        self.prior = self._prior()  # Ollama shows its window only once the model is loaded
        self._context(self.context)
        ratio = ruler.usage.prompt / ruler.length
        self._examiner.trusts_usage = 0.5 < ratio < 4
        scale = ratio if self._examiner.trusts_usage else self._profile.token_ratio
        builder = replace(self._builder, count=lambda text: estimate(text) * scale)

        for task, plan in itertools.product(TASKS, self._controls):
            yield from (("Controls", result) for result in self._ask(builder, plan, [task]))
        self._examiner.fit_replies_to(results)
        scores = controls(results)
        tasks = [task for task in TASKS if passes(scores[task.name])]
        if not tasks:
            return
        for plan in self._sweep:
            yield from (("Distance and length", result) for result in self._ask(builder, plan, tasks))
        for plan in self._remedies:
            config = self._findings(results).config
            for arm, probe, request in treated(builder.build(plan, tasks), self._endpoint, config):
                yield "Remedies", self._examiner.ask(plan, probe, request, arm)

    def _ask(self, builder: scenes.Builder, plan: scenes.Plan, tasks: Sequence[Task]) -> Iterator[Result]:
        scene = builder.build(plan, tasks)
        for probe in scene.probes:
            request = self._endpoint.request(scene.exchanges, (), probe.item.question)
            yield self._examiner.ask(plan, probe, request)

    def _prior(self) -> Prior:
        is_closed = self._profile.listing is not None and self._endpoint.may_reason
        served = Prior() if is_closed else from_server(self._endpoint.metadata, self._endpoint.model)
        if self._declared is None:
            return served
        return replace(self._declared, window=served.window or self._declared.window)

    @property
    def _window(self) -> int | None:
        known = self._profile
        return self.prior.window or (None if known.assumed else (known.input_limit or known.window).tokens)

    def _context(self, wanted: int | str | None) -> int:
        """The longest conversation to test, leaving room for a miscount and the reply."""
        window = self._window
        usable = int((window or self._profile.window.tokens) * 0.93) - 200
        try:
            context = min(DEFAULT_CONTEXT, usable) if wanted is None else parse_tokens(wanted)
        except ValueError as error:
            raise ConfigError(f"The context {error}.") from None
        if window and context > window:
            raise ConfigError(
                f"The model's window is {window:,} tokens, so the context cannot be {context:,}. Lower it."
            )
        context = min(context, usable) if window else context
        if not scenes.SMALLEST_CONTEXT <= context <= LARGEST_CONTEXT:
            raise ConfigError(
                f"The context must be between {scenes.SMALLEST_CONTEXT:,} and {LARGEST_CONTEXT:,} tokens, "
                f"not {context:,}."
            )
        return context

    def _findings(self, results: Sequence[Result]) -> Findings:
        trials = tuple(Trial(r.distance, r.length, bool(r.correct)) for r in swept(results))
        fitted = fit(trials, self.tolerance)
        model, spent = self._endpoint.model, self._notebook.spent
        return Findings(model, self.context, self.tolerance, self.prior, tuple(results), fitted, spent)

    def _write_page(self, findings: Findings) -> Findings:
        path = self.out / "calibration.html"
        path.write_text(render(findings), encoding="utf-8")
        return replace(findings, page_path=path)

    def _write_config(self, text: str, may_overwrite: Callable[[Path], bool] | None) -> Path:
        content = text.encode()

        def is_free(path: Path) -> bool:
            return not path.exists() or path.read_bytes() == content

        path = self.out / "ctxkeeper.yaml"
        if not is_free(path) and not (may_overwrite and may_overwrite(path)):
            path = next(filter(is_free, (self.out / f"ctxkeeper.{n}.yaml" for n in itertools.count(2))))
        path.write_bytes(content)
        return path


def _price_list(price: tuple[float, float]) -> PriceList:
    prompt, output = price
    if not (0 <= prompt < math.inf and 0 <= output < math.inf):
        raise ConfigError("A price is two amounts of 0 or more: dollars for a million tokens in, and out.")
    return lambda _: Prices(prompt, prompt, prompt, output)


def _check(model: str, rounds: int, tolerance: float, max_cost: float | None, prices: PriceList) -> None:
    if not model.strip():
        raise ConfigError("Name the model to measure.")
    if not 1 <= rounds <= MOST_ROUNDS:
        raise ConfigError(f"The number of rounds must be between 1 and {MOST_ROUNDS}, not {rounds}.")
    if not 0 < tolerance < 1:
        raise ConfigError(
            f"The tolerance is a share between 0 and 1, such as 0.15 for 15%; not {tolerance:g}."
        )
    if max_cost is not None and not max_cost >= 0:
        raise ConfigError(f"The spending cap is an amount of 0 or more US dollars, not {max_cost:g}.")
    if max_cost is not None and prices(0) is None:
        raise ConfigError(f"{model} has no list price, so a spending cap cannot be kept. Give its price too.")
