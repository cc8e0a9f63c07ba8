"""Remakes inspect.png from the demo's conversation. Needs the `dev` extra, and `chromium` on PATH."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from ctxkeeper.cli import demo_story

PICTURE = Path(__file__).with_name("inspect.png")
COMMAND = "ctxkeeper inspect walk.json --delta-star 3k --max-prompt-tokens 16k --html walk.html"

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    body = {"model": "claude-sonnet-5-6", "system": demo_story.SYSTEM, "messages": demo_story.messages()}
    Path(folder, "walk.json").write_text(json.dumps(body))
    subprocess.run([sys.executable, "-m", *COMMAND.split()], cwd=folder, check=True)
    quiet = ["--disable-background-networking", "--disable-component-update"]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
    page = browser.new_page(viewport={"width": 1040, "height": 1400}, device_scale_factor=1.5)
    page.goto(Path(folder, "walk.html").as_uri())
    page.locator("section").first.screenshot(path=PICTURE)

Image.open(PICTURE).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(PICTURE, optimize=True)
