"""Every `python`, `sh` and named `toml` block in the docs is run, in the order of its page."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from experiments.reference_tables import updated
from simcount.cli import main
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if RUNNABLE.search(text(page))], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for folder in ("examples", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "docs"}
    for language, code in RUNNABLE.findall(text(page)):
        if language == "python":
            exec(code, names)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert (program, main(arguments)) == ("simcount", 0), line
        elif named := re.match(r"# (\S+\.toml)\n", code):
            Path(named[1]).write_text(code, encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_reference_tables_are_current_and_links_lead_somewhere(page):
    assert updated(text(page)) == text(page), "Run: python experiments/reference_tables.py"
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text(page)):
        assert (page.parent / target).exists(), target
