import pytest

from ctxkeeper import load_config


@pytest.fixture
def calibrate(command, forgetful):
    def run(*arguments, typed=""):
        target = ("--model", "gpt-6-luna", "--base-url", f"{forgetful.url}/v1", "--out", "out")
        return command(
            "calibrate", *target, "--context", "2k", "--quick", "--no-remedies", *arguments, typed=typed
        )

    return run


@pytest.mark.parametrize("typed", ["n\n", ""])
def test_shows_the_price_and_spends_nothing_without_a_yes(calibrate, forgetful, tmp_path, typed):
    run = calibrate(typed=typed)
    assert run.code == 1
    assert " requests " in run.out
    assert "Estimated price: $0.0" in run.out
    assert not forgetful.requests
    assert not (tmp_path / "out").exists()


def test_a_config_is_overwritten_only_when_the_user_says_so(calibrate, tmp_path):
    config = tmp_path / "out" / "ctxkeeper.yaml"
    config.parent.mkdir()
    config.write_text("delta_star: 123")

    run = calibrate("--yes")
    assert run.code == 0
    assert "supports a distance effect" in run.out
    assert "ctxkeeper.2.yaml" in run.out
    assert "50/" in run.err
    assert "Resuming" in calibrate(typed="y\nn\n").out
    assert load_config(config).delta_star == 123

    calibrate(typed="y\ny\n")
    assert config.read_bytes() == config.with_name("ctxkeeper.2.yaml").read_bytes()


def test_reaching_the_cap_says_how_to_go_on(calibrate):
    run = calibrate("--yes", "--max-cost", "0.003")
    assert run.code == 2
    assert "Raise the cap" in run.err
    assert "same command resumes" in run.err
