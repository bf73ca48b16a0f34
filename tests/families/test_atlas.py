"""A slice of the atlas of the families, on a seed of its own."""

import importlib

import pytest

from tests.support import ROOT


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.parametrize("kind", [0, 1, 2], ids=["nb1", "zero_inflation", "hurdle"])
def test_the_first_small_design_of_each_kind_holds_its_level(kind, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments" / "atlas")
    atlases, designs, measure = map(
        importlib.import_module, ("atlases", "family_designs", "measure")
    )
    atlas = atlases.ATLASES["families"]
    drawn = (designs.design(0, number) for number in range(kind, 900, len(designs.KINDS)))
    small = (pair for pair in drawn if pair[1]["rows"] <= 80 and pair[1]["exact"])
    table = next(found for pair in small if len(found := atlas.measure(*pair, 240)))
    assert {"rows", "total", "coefficients", "means", "tests at 5%"} <= set(table.what)
    assert (table["errors out"].abs() <= measure.ERRORS).all(), table
