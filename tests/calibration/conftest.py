import pytest

from benchmarks.calibration import SimulatedModel
from ctxkeeper.calibration import Calibration
from tests.cli.conftest import command  # noqa: F401
from tests.support.provider import MODELS
from tests.support.wire import text_of

KNEE = 700


@pytest.fixture
def forgetful(provider):
    """The fake provider, answering rightly within KNEE tokens of the end and never beyond."""

    def respond(received):
        # The simulation and the provider frame messages differently, and the knee is in the provider's tokens.
        model = SimulatedModel(lambda distance, length: distance / length * received.tokens <= KNEE)
        return model.reply([text_of(item) for item in received.items])[0]

    provider.responder = respond
    return provider


@pytest.fixture
def calibration(forgetful, tmp_path):
    """Makes a small calibration of the forgetful provider."""

    def make(api="chat", model=None, **options):
        options = {"context": 2000, "quick": True, "remedies": False, **options}
        return Calibration(forgetful.client(api), model or MODELS[api], tmp_path / "out", api=api, **options)

    return make
