"""Runs the code in the README and the docs.

A page's ```python blocks run in order as one script, in an empty folder, against the fake provider.
Its ```yaml blocks must load as configs, and the first is saved there as ctxkeeper.yaml.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import ctxkeeper

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUN_OFFLINE = """
import runpy, sys

def only_the_fake_provider(event, args):
    address = args[1] if event == "socket.connect" else args[:2] if event == "socket.getaddrinfo" else None
    if address and tuple(address[:2]) != ("127.0.0.1", int(sys.argv[2])):
        raise OSError(f"An example tried to reach {address}. Fence it as ```py if it cannot run.")

sys.addaudithook(only_the_fake_provider)
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def code_blocks(page, language):
    """Each block's text, and the number of lines before it."""
    text = page.read_text(encoding="utf-8")
    fences = re.finditer(rf"^( *)```{language}\n(.*?)^\1```", text, re.MULTILINE | re.DOTALL)
    return [(textwrap.dedent(fence[2]), text.count("\n", 0, fence.start(2))) for fence in fences]


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if code_blocks(page, language)]


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_yaml_blocks_load(page, tmp_path):
    for text, line in code_blocks(page, "yaml"):
        config = tmp_path / f"{page.stem}-{line}.yaml"
        config.write_text(text, encoding="utf-8")
        ctxkeeper.load_config(config)


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_blocks_run(page, provider, tmp_path):
    source = ""
    for text, line in code_blocks(page, "python"):
        source += "\n" * (line - source.count("\n")) + text  # a traceback then gives the page's line numbers
    script = tmp_path / f"{page.name}.py"
    script.write_text(source, encoding="utf-8")
    for text, _ in code_blocks(page, "yaml")[:1]:
        (tmp_path / "ctxkeeper.yaml").write_text(text, encoding="utf-8")

    run = subprocess.run(
        [sys.executable, "-c", RUN_OFFLINE, script, str(urlsplit(provider.url).port)],
        cwd=tmp_path,
        env={**os.environ, **provider.env, "HF_HUB_OFFLINE": "1", "NO_PROXY": "*", "no_proxy": "*"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    assert [str(received.refusal) for received in provider.refusals] == []
