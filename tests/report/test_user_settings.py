import io

import matplotlib as mpl
import pytest

import simcount
from simcount.report.page import drawn_files
from tests.support import study

THEIRS = {"text.usetex": True, "savefig.bbox": "tight", "svg.fonttype": "none", "font.size": 30}


@pytest.fixture(scope="module")
def result():
    return simcount.run(study(replications=4))


@pytest.mark.slow
def test_a_report_neither_follows_nor_changes_matplotlib_s_settings(result):
    usual = drawn_files(result, [])
    with mpl.rc_context(THEIRS):
        assert drawn_files(result, []) == usual
        assert {name: mpl.rcParams[name] for name in THEIRS} == THEIRS


def test_a_figure_never_sends_labels_to_latex(result, monkeypatch):
    monkeypatch.setattr("matplotlib.texmanager.TexManager.make_dvi", pytest.fail)
    with mpl.rc_context({"text.usetex": True}):
        simcount.plot.coverage(result).savefig(io.BytesIO(), format="png")
