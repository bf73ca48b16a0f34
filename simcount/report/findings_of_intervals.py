"""What a study found about prediction intervals."""

from collections.abc import Iterator

import xarray as xr

from simcount.report.sentences import (
    Finding,
    fault,
    in_percent,
    levels_of,
    marked_out,
    no_fault,
    note,
    where,
    worst_of_each_model,
)
from simcount.results.departures import against, figures, shares_against
from simcount.results.standings import HOLDS, SHORT, UNCLEAR, Standing, standings, tolerance
from simcount.results.views import main_level, percent

_WHAT = {"coverage": "intervals", "limit_coverage": "upper limits"}


def _extent(result: xr.Dataset, one: Standing, verdict: str) -> str:
    """In how many cells and, if one setting marks them out, in which."""
    cells, chosen = one.cells, one.cells["its verdict"] == verdict
    if one.cells_run == 1:
        return ""
    if chosen.sum() == one.cells_run:
        return " in both cells" if one.cells_run == 2 else f" in all {one.cells_run:,} cells"
    least = "at least " if one.count(UNCLEAR) else ""
    return (
        f" in {least}{chosen.sum():,} of {one.cells_run:,} cells{marked_out(result, cells, chosen)}"
    )


def _hold(result: xr.Dataset, one: Standing) -> str:
    """A real shortfall is owned up to, even where it is too small to count."""
    points = f"{100 * tolerance(one.level):.2g}"
    nearly = f" to within {points} point{'' if points == '1' else 's'}"
    return f"hold{nearly if (one.cells['off by'] < 0).any() else ''}{_extent(result, one, HOLDS)}"


def _lowest(result: xr.Dataset, one: Standing) -> str:
    plain = "" if one.lowest["randomized"] else ", not randomized"
    return f"{in_percent(one.lowest)}{where(result, one.lowest)}{plain}"


def _down_to(result: xr.Dataset, one: Standing) -> str:
    return f"{'down to' if len(one.cells) > 1 else 'at'} {_lowest(result, one)}"


def _replicates_to_tell(one: Standing) -> str:
    needed = (one.cells["used"] * (3 * one.cells["mcse"] / tolerance(one.level)) ** 2).max()
    if not needed > one.cells["used"].max():
        return "Run more."
    return f"Run about {float(f'{needed:.1g}'):,.0f} replications."


def _why_first(ranked: list[Standing]) -> str:
    holding = [one for one in ranked if one.holds_everywhere]
    if len(holding) == 1:
        return ""
    worse = sum(one.outscored for one in holding)
    if worse:
        return (
            f" Of {len(holding)} that hold, {worse} had a worse interval score, and none of the "
            "rest is much narrower."
        )
    if holding[0].log_width > min(one.log_width for one in holding):
        return f" They are about the narrowest of {len(holding)} that hold."
    return f" They are the narrowest of {len(holding)} that hold."


def recommendation(result: xr.Dataset) -> Iterator[Finding]:
    if "coverage" not in result or not (ranked := standings(result, level := main_level(result))):
        return
    best, intervals = ranked[0], f"{percent(level)} intervals"
    everywhere = " in every cell" if best.cells_run > 1 else ""
    if best.holds_everywhere:
        text = (
            f"Use {best.name}. Its {intervals} {_hold(result, best)}, with held-out "
            f"randomized coverage {_down_to(result, best)}.{_why_first(ranked)}"
        )
    elif unclear := [one for one in ranked if one.verdict == UNCLEAR]:
        best = unclear[0]
        text = (
            f"There are too few replicates to tell whether any {intervals} hold{everywhere}. "
            f"{_replicates_to_tell(best)} So far the best is {best.name}, with held-out "
            f"randomized coverage {_down_to(result, best)}."
        )
    else:
        text = (
            f"No {intervals} hold{everywhere}. The nearest is {best.name}, with held-out "
            f"randomized coverage {_down_to(result, best)}. Try {_remedy(result)}."
        )
    yield note(text, best.model, "recommendation")


def _remedy(result: xr.Dataset) -> str:
    others = "another model, or more training rows"
    return others if "integrated" in result["procedure"] else f"the procedure integrated, {others}"


def _of_standing(result: xr.Dataset, one: Standing, what: str) -> Finding:
    start = f"{what} of {one.name}"
    if one.verdict == SHORT:
        text = f"{start} fall short{_extent(result, one, SHORT)}, {_down_to(result, one)}."
        p_value = one.cells.loc[one.cells["its verdict"] == SHORT, "p value"].min()
        return Finding(one.model, "coverage", one.procedure, p_value, text)
    if one.verdict == UNCLEAR:
        text = f"{start} are {_down_to(result, one)}: too few replicates to tell if they hold."
        return note(text, one.model, one.procedure)
    text = f"{start} {_hold(result, one)}, {_down_to(result, one)}."
    if one.too_wide:
        text += (
            f" They are wider than they need be, up to {in_percent(one.highest)}"
            f"{where(result, one.highest)}."
        )
    return note(text, one.model, one.procedure)


def coverage(result: xr.Dataset, name: str = "coverage") -> Iterator[Finding]:
    for level in levels_of(result, name):
        what = f"{percent(level)} {_WHAT[name]}"
        ranked = sorted(standings(result, level, name), key=lambda one: one.lowest["value"])
        for one in ranked:
            own = [other for other in ranked if other.model == one.model]
            found = _of_standing(result, one, what)
            if len(own) == 1 or any(other.verdict != SHORT for other in own):
                yield found
            elif one is own[0]:
                text = (
                    f"{what} of {one.model} fall short under every procedure. With "
                    f"{one.procedure} they do so{_extent(result, one, SHORT)}, "
                    f"{_down_to(result, one)}."
                )
                yield found._replace(subject=", ".join(o.procedure for o in own), text=text)


def limits(result: xr.Dataset) -> Iterator[Finding]:
    return coverage(result, "limit_coverage")


def discreteness(result: xr.Dataset) -> Iterator[Finding]:
    if "coverage_oracle" not in result:
        return
    oracle = 100 * result["coverage_oracle"].sel(level=(level := main_level(result)))
    if float(oracle.max()) > 100 * level + 0.5:
        ends = dict.fromkeys(f"{float(end):.1f}%" for end in (oracle.min(), oracle.max()))
        yield note(
            f"Because counts are whole, the true distribution's own {percent(level)} interval "
            f"covers {' to '.join(ends)}. Plain coverage can therefore look fine where randomized "
            "coverage does not."
        )


def optimism(result: xr.Dataset) -> Iterator[Finding]:
    if "coverage_gap" in result:
        table = against(figures(result, "coverage_gap", level=main_level(result)), 0)
        what, worse, scale, unit = "coverage", -table["off by"], 100, " points"
    elif "log_score_gap" in result:
        table = against(figures(result, "log_score_gap"), 0)
        what, worse, scale, unit = "log score", table["off by"], 1, ""
    else:
        return
    if (worse > 0).any():
        worst = table.loc[worse.idxmax()]
        text = (
            f"An in-sample check flatters: held-out {what} is worse by up to "
            f"{scale * worse.max():.3g}{unit} (± {scale * worst['mcse']:.2g}), for "
            f"{worst['model']} with {worst['procedure']}{where(result, worst)}."
        )
        yield note(text, worst["model"], "optimism")
    elif len(table):
        text = f"Held-out {what} is nowhere worse than in-sample by more than Monte Carlo error."
        yield note(text, subject="optimism")


def totals(result: xr.Dataset) -> Iterator[Finding]:
    for level in levels_of(result, "total_coverage"):
        table = shares_against(figures(result, "total_coverage", level=level), level, binomial=True)
        what = f"{percent(level)} intervals for the held-out total"
        for row, extent in worst_of_each_model(result, table, -table["off by"]):
            text = (
                f"Under {row['model']}, {what} fall short{extent} {in_percent(row)} with "
                f"{row['procedure']}{where(result, row)}."
            )
            yield fault(row, "total", row["procedure"], text)
        if len(table) and not (table["off by"] < 0).any():
            yield note(no_fault(table, level, f"No {what} fall short"), subject="total")
