"""Answer many questions about every row of a batch, in one pass over its support.

Rows are walked from 0 where that is quick. Whatever the walk does not reach is searched for, by
kernels that are compiled only once they are needed.
"""

import numpy as np

from simcount.kernels.forecasting.parts import Mixtures, is_single
from simcount.kernels.forecasting.questions import Survey
from simcount.kernels.forecasting.rps import HEAD, score_mixtures, score_rows
from simcount.kernels.forecasting.search import search_mixtures
from simcount.kernels.forecasting.search_rows import search_rows
from simcount.kernels.forecasting.spell_out import new_row_components, runs
from simcount.kernels.forecasting.table import new_table
from simcount.kernels.forecasting.walk import new_steps
from simcount.kernels.forecasting.walk_mixtures import HORIZON, walk_mixtures
from simcount.kernels.forecasting.walk_rows import walk_rows


def _survey_rows(mixtures: Mixtures, out: Survey) -> None:
    mean = mixtures.mean.ravel()
    dispersion = (mixtures.dispersion + mixtures.row_dispersion).ravel()
    counts_left, scores_left = walk_rows(mean, dispersion, out)
    if counts_left:
        search_rows(mean, dispersion, out)
    if scores_left:
        score_rows(mean, dispersion, out)


def _survey_mixtures(mixtures: Mixtures, out: Survey, quick: bool) -> None:
    run = new_row_components(mixtures)
    steps, table = new_steps(len(run.components.mean)), new_table(len(out.counts), HORIZON)
    head, has_spread = table.cdf[: HEAD + 1], mixtures.spread.shape[1] > 0
    for first, rows in runs(mixtures, run, quick):
        counts_left, scores_left = walk_mixtures(run, first, rows, out, steps, table)
        if counts_left:
            search_mixtures(run, first, rows, out, steps)
        if scores_left and not has_spread:
            score_mixtures(run, first, rows, out, steps, head)
    # A score needs fewer components for a spread than the cdf does.
    if has_spread and np.isnan(out.rps).any():
        for first, rows in runs(mixtures, run, quick, coarse=True):
            score_mixtures(run, first, rows, out, steps, head)


def survey(mixtures: Mixtures, out: Survey, quick: bool) -> None:
    """Fill in the answers. Probabilities must lie in (0, 1), and counts be whole and >= 0."""
    assert all(values.flags.c_contiguous for values in out)
    flat = Survey(*(values.reshape(len(values), mixtures.mean.size) for values in out))
    if is_single(mixtures):
        _survey_rows(mixtures, flat)
    else:
        _survey_mixtures(mixtures, flat, quick)
