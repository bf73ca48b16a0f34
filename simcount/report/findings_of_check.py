"""What a check found in a user's data. It describes; it does not explain."""

import json
from collections.abc import Iterator

import numpy as np
import xarray as xr
from scipy.special import ndtri, stdtrit

from simcount.report.table import number
from simcount.results.views import category_names, main_level, percent

# Each model gets about six looks, so together they raise a false alarm about one time in twenty.
_ALARM = 0.01
_MODELS = {
    "poisson": "Poisson",
    "negbin": "negative-binomial",
    "nb1": "NB1",
    "zero_inflated": "zero-inflated",
}


def _chance(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _population(result: xr.Dataset) -> Iterator[str]:
    config = json.loads(result.attrs["config"])
    rows, exposure = result["rows"].values, result["exposure"].values
    named = f"exposure {config['exposure']!r}" if config["exposure"] else "exposure from the offset"
    amount = (
        f"Their {named} totals {number(exposure[0])} and {number(exposure[1])}."
        if config["exposure"] or (exposure != rows).any()
        else "No exposure was given, so every row counts as one unit."
    )
    yield (
        f"Assessed {config['formula']} on {rows[0]:,} rows in-sample and {rows[1]:,} held out, as "
        f"{config['held_out']}. {amount} What follows holds for rows like these, and says "
        "nothing about causes."
    )
    if shifts := json.loads(result.attrs["shifts"]):
        yield f"The held-out rows differ from the training rows: {'; '.join(shifts[:5])}."
    yield from json.loads(result.attrs["notes"])


def _failed_tests(test: xr.Dataset) -> Iterator[str]:
    """Phrases for one model's held-out faults."""
    p_value, z = (test[name].to_series() for name in ("p_value", "z_score"))
    observed = test["frequency_observed"].values
    expected = test["frequency_expected"].sel(procedure="plugin").values
    edges = test["category"].values.tolist()
    if p_value["total"] < _ALARM:
        totals = (
            f"{number(float(test['total_observed']))} observed against "
            f"{number(float(test['total_predicted']))}"
        )
        yield (
            f"the total is {'under' if z['total'] > 0 else 'over'}-predicted ({totals}, "
            f"{_chance(p_value['total'])})"
        )
    if p_value["dispersion"] < _ALARM:
        what = (
            "overdispersion: counts vary more"
            if z["dispersion"] > 0
            else "underdispersion: counts vary less"
        )
        yield f"there is {what} than it allows ({_chance(p_value['dispersion'])})"
    if p_value["zeros"] < _ALARM:
        counts = f"{number(observed[0])} observed against {number(expected[0])} expected, " * (
            edges[:2] == [0, 1]
        )
        yield (
            f"there are too {'many' if z['zeros'] > 0 else 'few'} zeros "
            f"({counts}{_chance(p_value['zeros'])})"
        )
    if p_value["frequencies"] < _ALARM:
        worst = int(np.argmax(np.abs(np.sqrt(observed) - np.sqrt(expected.clip(0)))))
        counts = f"{number(observed[worst])} rows against {number(expected[worst])}"
        yield (
            f"the frequencies of counts are off, most at {category_names(edges)[worst]} "
            f"({counts}, {_chance(p_value['frequencies'])})"
        )


def _off_groups(test: xr.Dataset, by: str | None) -> Iterator[str]:
    for dim in ("group", "stratum") if by else ("group",):
        z = test[f"{dim}_z"].dropna(dim)
        beyond = z[abs(z) > ndtri(1 - _ALARM / 2 / max(len(z), 1))]
        for name in beyond.sortby(-abs(beyond))[dim].values[:3].tolist():
            here = test.sel({dim: name})
            who = (
                f"{by} = {name!r}"
                if dim == "stratum"
                else f"group {name} of {test.sizes[dim]} by predicted mean"
            )
            means = (
                f"mean {number(float(here[f'{dim}_observed']))} observed against "
                f"{number(float(here[f'{dim}_predicted']))}"
            )
            yield f"{who} is {'under' if here[f'{dim}_z'] > 0 else 'over'}-predicted ({means})"


def _off_periods(test: xr.Dataset, level: float) -> Iterator[str]:
    """Errors of opposite signs cancel in the pooled total, so each period's is looked at too."""
    periods = json.loads(test.attrs["periods"])
    if len(periods) < 2:
        return
    here = test.sel(procedure="integrated", level=level)
    observed, predicted, lower, upper = (
        here[f"fold_{name}"].values for name in ("observed", "predicted", "lower", "upper")
    )
    # The interval's reach on the side of the miss gives the scale, for square roots of counts.
    end = np.where(observed > predicted, upper + 0.5, (lower - 0.5).clip(0))
    # With few rows, the tails past the interval are heavier than a normal's.
    degrees = max(float(test["rows"]) / len(periods) / 2, 1)
    reach = np.abs(np.sqrt(end) - np.sqrt(predicted)).clip(0.5 * ndtri((1 + level) / 2))
    z = np.abs(np.sqrt(observed) - np.sqrt(predicted)) / reach * stdtrit(degrees, (1 + level) / 2)
    for k in np.argsort(-z)[:3]:
        if (
            z[k] > stdtrit(degrees, 1 - _ALARM / 2 / len(z))
            and not lower[k] <= observed[k] <= upper[k]
        ):
            yield (
                f"the total for {periods[k]} is "
                f"{'under' if observed[k] > predicted[k] else 'over'}-predicted "
                f"({number(observed[k])} observed against an interval of {number(lower[k])} to "
                f"{number(upper[k])})"
            )


def _intervals(test: xr.Dataset, level: float) -> str:
    here = test.sel(procedure="integrated", level=level)
    plain, fair, error = (
        float(here[name])
        for name in ("coverage", "coverage_randomized", "coverage_randomized_mcse")
    )
    if np.isnan(fair):
        return ""
    # With few rows the observed spread can be near 0 by luck, so the binomial one is the floor.
    error = np.fmax(error, np.sqrt(level * (1 - level) / float(test["rows"])))
    off = abs(fair - level) > ndtri(1 - _ALARM / 2) * error
    verdict = (
        ("too narrow" if fair < level else "wider than needed")
        if off
        else "consistent with nominal"
    )
    return (
        f"Its {percent(level)} intervals hold {100 * plain:.1f}% of held-out counts, or "
        f"{100 * fair:.1f}% "
        f"(± {100 * error:.1f}) allowing for discreteness: {verdict}."
    )


def _facts(test: xr.Dataset, options: dict[str, str]) -> Iterator[str]:
    if options["family"] == "negbin":
        yield f"size {float(test['fitted_size']):.3g}"
    if options["family"] == "nb1":
        yield f"variance ratio {float(test['fitted_variance_ratio']):.3g}"
    for key in options.keys() & {"zero_inflation", "hurdle"}:
        yield f"log odds of {'a' if key == 'hurdle' else 'an extra'} zero ~ {options[key]}"


def check_findings(result: xr.Dataset) -> Iterator[str]:
    yield from _population(result)
    config, labels = json.loads(result.attrs["config"]), result["model"].values.tolist()
    if "negbin" in labels and np.isinf(result["fitted_size"].sel(model="negbin")):
        yield (
            "The training rows show no overdispersion: the best negative binomial is the Poisson "
            "(size = inf)."
        )
    for model in labels:
        test = result.sel(model=model, sample="test")
        faults = [
            *_failed_tests(test),
            *_off_periods(test, main_level(result)),
            *_off_groups(test, config["by"]),
        ]
        facts = ", ".join(_facts(test, config.get("models", {}).get(model, {"family": model})))
        found = "; ".join(faults) or "no check finds a fault beyond sampling error"
        name = f"{_MODELS.get(model, model)} model{facts and f' ({facts})'}"
        yield (
            f"Under the {name}, held out, {found}. {_intervals(test, main_level(result))}"
        ).strip()
