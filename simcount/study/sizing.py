"""How many replicates make a block. It depends on the config alone, so results are repeatable."""

from collections.abc import Collection
from typing import Any

from simcount.config.grid import Cell
from simcount.config.models import (
    Bootstrap,
    Calibrated,
    Conformal,
    Draws,
    Integrated,
    Model,
    Plugin,
)
from simcount.config.settings import Settings
from simcount.truth.sample import batch_size, power_of_two_below

# Long enough to hide the Python around the kernels, short enough to lose without regret.
_BLOCK_SECONDS = 0.1
_VALUES_AT_ONCE = 2**20
_USERS_CODE = 0.005


def _fit_seconds(model: Model, rows: int, terms: int) -> float:
    if model.grouping:
        return 2e-5 + rows * (3e-6 + 2e-8 * terms**2) * (1 + model.estimates_size)
    if not model.has_one_size:
        return 2e-5 + rows * (1e-6 + 5e-9 * terms**2)
    return (1e-6 + rows * (1e-8 + 2e-10 * terms**2)) * (5 if model.estimates_size else 1)


def _procedure_seconds(procedure: Any, fit: float, rows: int) -> float:
    match procedure:
        case Plugin() | Conformal():
            return rows * 4e-8
        case Integrated():
            return 3 * fit + rows * 5e-7
        case Draws():
            return procedure.draws * (rows + 10) * (3e-9 if procedure.counts == "exact" else 5e-8)
        case Bootstrap() | Calibrated():
            return procedure.refits * (fit + rows * 5e-8)
    return _USERS_CODE


def block_plan(
    cell: Cell,
    models: Collection[tuple[Any, int]],
    procedures: Collection[Any],
    series: int,
    settings: Settings,
) -> tuple[int, float]:
    """Replicates in a block, and a guess at the seconds for one. Models come with their terms."""
    populations = cell.populations.values()
    rows = sum(population.rows for population in populations)
    seconds = rows * 5e-8 + _USERS_CODE * any(population.custom for population in populations)
    forecast_rows = sum(cell.populations[sample].rows for sample in settings.samples)
    values = max(series, forecast_rows * settings.readings // 4)
    for model, terms in models:
        seconds += _USERS_CODE * len(procedures) * bool(cell.methods.own_statistics)
        if not isinstance(model, Model):
            seconds += (4 + sum(getattr(p, "refits", 0) for p in procedures)) * _USERS_CODE
            continue
        fit = _fit_seconds(model, cell.populations["train"].rows, terms)
        seconds += fit + sum(
            _procedure_seconds(procedure, fit, forecast_rows) for procedure in procedures
        )
        if not model.has_one_size:
            averaged = sum(getattr(p, "draws", getattr(p, "refits", 256)) for p in procedures)
            forecasts = any(not isinstance(p, Plugin | Conformal) for p in procedures)
            seconds += averaged * forecast_rows * 1e-7 if forecasts else 0
        nodes = [getattr(p, "draws", getattr(p, "refits", 17 * terms)) for p in procedures]
        # Nodes are held twice: as drawn, and as shifts from the estimates.
        values = max(values, terms * rows, 2 * (terms + 2) * max(nodes, default=0))
    fitting = min(_BLOCK_SECONDS / seconds, _VALUES_AT_ONCE / values)
    return min(power_of_two_below(fitting), *map(batch_size, populations)), seconds
