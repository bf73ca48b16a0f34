"""The README's picture: the top of a report. It needs chromium on PATH."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright
from writing import ROOT

import simcount

_WIDTH = 960


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        simcount.run(ROOT / "configs" / "coverage.toml", out=folder)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": _WIDTH, "height": 2000})
        page.goto(Path(folder, "report.html").as_uri())
        page.wait_for_selector("body[data-painted]")
        contents = page.locator("nav").bounding_box()
        top = {"x": 0, "y": 0, "width": _WIDTH, "height": contents["y"] + contents["height"] + 8}
        page.screenshot(path=ROOT / "results" / "coverage.png", clip=top)
