import tracemalloc

import pytest

from simcount.study import pilot
from simcount.study.planner import plan_study
from simcount.study.sources import open_study
from tests.support import NORMAL, claims, study


def wide(rows, covariates):
    names = [f"x{number}" for number in range(covariates)]
    truth = {"covariates": dict.fromkeys(names, NORMAL), "coefficients": {"Intercept": 1.0}}
    models = {"m": {"family": "poisson", "formula": " + ".join(names)}}
    return plan_study(open_study(study(truth, train={"rows": rows}, models=models)))


@pytest.mark.slow
def test_the_largest_design_is_estimated_from_few_of_its_rows(monkeypatch):
    blocks = pilot.blocks

    def only_small_ones(recipe, cell, *rest):
        assert cell.cell.populations["train"].rows * 99 < 10**7
        return blocks(recipe, cell, *rest)

    monkeypatch.setattr(pilot, "blocks", only_small_ones)
    # The covariates alone are 990 million numbers of 8 bytes.
    assert pilot.pilot(wide(10_000_000, 98), 1, 1).megabytes > 7_800


def test_the_estimate_from_few_rows_is_that_of_them_all(monkeypatch):
    plan = wide(40_000, 20)
    pilot.pilot(plan, 1, 1)
    tracemalloc.start()
    list(pilot.blocks(plan.recipe, plan.cells[0], plan.tables, range(plan.cells[0].block)))
    whole = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setattr(pilot, "_MOST_ENTRIES", 2**17)
    assert pilot._share_to_try(plan, plan.cells[0]) < 0.2
    assert pilot._working_bytes(plan, plan.cells[0]) == pytest.approx(whole, rel=0.15)


def test_a_table_used_as_it_stands_can_be_tried_in_part(monkeypatch):
    monkeypatch.setattr(pilot, "_MOST_ENTRIES", 1)
    table = {"data": claims(5000), "resample": False, "columns": ["age"]}
    plan = plan_study(open_study(study({"table": table}, train={"rows": 5000}, test={})))
    assert pilot.pilot(plan, 1, 1).seconds > 0
