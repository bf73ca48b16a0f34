"""The page as its readers get it: on a phone, on a laptop, on paper, and without scripts."""

import collections
import contextlib
import shutil
import subprocess

import numpy as np
import pytest

import simcount
from tests.support import POISSON_MODEL, claims, study

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)> $a_$ </td></script>"
REGIONS = [
    MARKUP,
    "北海道",
    "神奈川県横浜市みなとみらい地区とその周辺",
    "Yorkshire and the Humber, with the coast",
    *(f"region {letter}" for letter in "abcdefgh"),
]
# Whatever has a part outside the window or its own figure, or is cut off within a table.
OUT_OF_SIGHT = """() => {
  const outside = (inner, outer) => {
    const [a, b] = [inner.getBoundingClientRect(), outer.getBoundingClientRect()];
    return !(a.width + a.height) || a.left < b.left - 1 || a.right > b.right + 1
      || a.top < b.top - 1 || a.bottom > b.bottom + 1;
  };
  const all = (selector) => [...document.querySelectorAll(selector)];
  return [
    ...all("figure, figure img, figure svg, th, td").filter((part) => outside(part, document.body)),
    ...all(".panel text, [data-value]").filter((part) => outside(part, part.ownerSVGElement)),
    ...all("th, td").filter((cell) => cell.scrollWidth > cell.clientWidth + 1),
  ].map((part) => part.outerHTML.slice(0, 200));
}"""
OPEN_ALL = "document.querySelectorAll('details').forEach((part) => (part.open = true))"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    top = tmp_path_factory.mktemp("reports")
    config = study(
        {"size": "$size"},
        vary={"n": [20, 40, 80, 160], "size": [0.5, 2, np.inf], "label": [MARKUP, "b"]},
        train={"rows": "$n"},
        models={"negbin": {"family": "negbin", "formula": "x"}} | POISSON_MODEL,
        procedures={"plugin": "plugin", "draws": {"kind": "draws", "draws": 20}},
        levels=[0.8, 0.95],
        statistics=["coverage", "pit", "frequencies", "groups"],
        categories=[0, 1, 3, 6],
        replications=10,
    )
    simcount.run(config, out=top / "study")
    data = claims(600).assign(place=REGIONS * 50)
    simcount.check(
        "n ~ age", data, models=["poisson", "negbin"], by=["place", "region"], out=top / "check"
    )
    return top


@contextlib.contextmanager
def opened(browser, folder, width=1366, scripts=True):
    """It must ask the network for nothing, and raise no error or dialog."""
    address, events = (folder / "report.html").as_uri(), []
    page = browser.new_page(viewport={"width": width, "height": 800}, java_script_enabled=scripts)
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(event, events.append)
    page.on("request", lambda sent: sent.url.startswith((address, "data:")) or events.append(sent))
    page.goto(address)
    if scripts:
        page.wait_for_selector("body[data-painted]")
    yield page
    page.close()
    assert not events


def values_in(page, selector):
    marks = page.locator(f"{selector} [data-value]")
    return marks.evaluate_all("(marks) => marks.map((mark) => Number(mark.dataset.value))")


@pytest.mark.parametrize("kind", ["study", "check"])
@pytest.mark.parametrize(("width", "scripts"), [(390, True), (1366, True), (390, False)])
def test_every_figure_is_whole_and_every_cell_in_sight(browser, folders, kind, width, scripts):
    with opened(browser, folders / kind, width, scripts) as page:
        page.evaluate(OPEN_ALL)
        assert page.evaluate(OUT_OF_SIGHT) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        drawn = page.locator("figure:has([data-value])" if scripts else "figure:has(img)")
        assert drawn.count() == page.locator("figure").count() > 5
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert MARKUP in page.locator("main").inner_text()


def test_every_level_is_named_in_full_on_a_phone(browser, folders):
    with opened(browser, folders / "check", 390) as page:
        for figure in ("#actual_expected_1", "#calibration_by_stratum"):
            assert set(REGIONS) <= set(page.locator(f"{figure} text").all_text_contents())
            assert "by place" in page.locator(f"{figure} .heading").inner_text()


def test_another_cell_has_its_own_figures(browser, folders):
    result = simcount.load(folders / "study")
    with opened(browser, folders / "study") as page:
        names = ("#pit", "#rootogram", "#calibration_by_group", "#coverage_width")
        before = [values_in(page, name) for name in names]
        cell = {"n": 160, "size": np.inf, "label": "b"}
        for name, value in cell.items():
            page.select_option(f"select[name={name}]", label=str(value))
        assert all(values_in(page, name) != old for name, old in zip(names, before, strict=True))

        for name, text in {"model": "poisson", "procedure": "draws", "level": "80%"}.items():
            page.select_option(f"select[name={name}]", label=text)
        own = result.sel(model="poisson", **cell)
        titles = page.locator("#pit .name").all_text_contents()
        assert titles == ["poisson, in-sample", "poisson, held out"]
        density = 10 * own.pit.sel(procedure="draws").values.ravel()
        assert values_in(page, "#pit") == pytest.approx(density, rel=0.006)
        covered = 100 * own.coverage_randomized.sel(level=0.8, sample="test").values
        assert sorted(values_in(page, "#coverage_width")) == pytest.approx(
            sorted(covered), rel=1e-4
        )


@pytest.mark.parametrize("scripts", [True, False])
def test_print_keeps_every_figure_row_and_column(browser, folders, tmp_path, scripts):
    if not shutil.which("pdftotext"):
        pytest.skip("There is no pdftotext on PATH.")
    with opened(browser, folders / "study", scripts=scripts) as page:
        cells = page.evaluate("[...document.querySelectorAll('td')].map((td) => td.textContent)")
        captions = page.locator("figcaption").all_text_contents()
        first = "document.querySelector('details tbody').rows.length"
        assert page.evaluate(first) == 24 * 4
        page.pdf(path=tmp_path / "report.pdf", format="A4")
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 700, "height": 1000})
        page.evaluate(OPEN_ALL)
        assert page.evaluate(OUT_OF_SIGHT) == []
    command = ["pdftotext", "-raw", tmp_path / "report.pdf", "-"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not collections.Counter(" ".join(cells).split()) - collections.Counter(printed)
    assert all("".join(caption.split()) in "".join(printed) for caption in captions)
