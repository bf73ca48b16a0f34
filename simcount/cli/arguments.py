"""The commands and their options."""

from argparse import ArgumentParser
from pathlib import Path

import simcount


def _several(command: ArgumentParser, option: str, each: str, purpose: str) -> None:
    """An option that takes one or more values, and may be given again."""
    command.add_argument(option, nargs="+", action="extend", default=[], metavar=each, help=purpose)


def _study_options(command: ArgumentParser) -> None:
    command.add_argument(
        "study", type=Path, help="a TOML config, or the result.nc of an earlier run"
    )
    command.add_argument(
        "--allow-code", action="store_true", help="load the Python code that the config names"
    )


def _details_option(command: ArgumentParser) -> None:
    command.add_argument("--details", action="store_true", help="print every finding and table")


def _output_options(command: ArgumentParser) -> None:
    command.add_argument(
        "--out", type=Path, metavar="DIR", help="default: results/<the input's name>"
    )
    _details_option(command)
    command.add_argument("--no-report", action="store_true", help="skip report.html")
    command.add_argument(
        "--overwrite",
        action="store_true",
        help="replace a different result or study that simcount wrote",
    )


def _data_options(command: ArgumentParser) -> None:
    command.add_argument("data", type=Path, help="CSV, TSV, Excel, Parquet, Stata, SAS or SPSS")
    command.add_argument("--exposure", metavar="COLUMN", help="time or size at risk")
    command.add_argument(
        "--cluster", metavar="COLUMN", help="rows that share a value are dependent"
    )
    command.add_argument(
        "--categories",
        type=int,
        nargs="+",
        metavar="EDGE",
        help="lower edges of categories of counts",
    )
    command.add_argument(
        "--decimal", choices=[".", ","], help="the decimal mark, where a file leaves it in doubt"
    )
    command.add_argument(
        "--dash", choices=["zero", "missing"], help="what a dash among the counts stands for"
    )
    command.add_argument(
        "--seed", type=int, default=0, help="for folds and random draws (default: 0)"
    )


def _model_options(command: ArgumentParser) -> None:
    command.add_argument("--formula", required=True, help="such as 'claims ~ age + region'")
    _data_options(command)


def _worker_options(command: ArgumentParser) -> None:
    where = command.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", type=int, metavar="N", help="threads (default: one for each core)"
    )
    where.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on the dask cluster at this address"
    )


def _run(command: ArgumentParser) -> None:
    _study_options(command)
    _output_options(command)
    command.add_argument("--replications", type=int, metavar="R", help="in place of the config's")
    _worker_options(command)
    command.add_argument(
        "--dry-run", action="store_true", help="show the cells, time and memory, and write nothing"
    )


def _solve(command: ArgumentParser) -> None:
    _study_options(command)
    command.add_argument(
        "--for", dest="setting", required=True, metavar="NAME", help="the study's $NAME"
    )
    command.add_argument(
        "--between", required=True, type=float, nargs=2, metavar=("LOW", "HIGH"), help="its bounds"
    )
    command.add_argument(
        "--target", required=True, metavar="STATISTIC=VALUE", help="such as power=0.9"
    )
    _several(
        command,
        "--at",
        "NAME=VALUE",
        "the term, model, level or other setting, where there are several",
    )
    command.add_argument(
        "--tolerance", type=float, default=0.02, help="of the answer, either way (default: 0.02)"
    )
    _worker_options(command)


def _simulate(command: ArgumentParser) -> None:
    _study_options(command)
    command.add_argument(
        "--replicate", type=int, default=0, metavar="R", help="counted from 0 (default: 0)"
    )
    _several(command, "--cell", "NAME=VALUE", "each varied setting")


def _judging_options(command: ArgumentParser) -> None:
    _several(command, "--by", "COLUMN", "also report within these columns' levels")
    command.add_argument(
        "--residuals",
        type=Path,
        metavar="FILE",
        help="write each held-out row's forecast and residual as CSV",
    )
    command.add_argument(
        "--level", type=float, nargs="+", action="extend", metavar="L", help="default: 0.95"
    )


def _check(command: ArgumentParser) -> None:
    _model_options(command)
    _several(
        command,
        "--model",
        "LABEL",
        "any of poisson, negbin, nb1, zero_inflated and hurdle (default: all)",
    )
    held_out = command.add_mutually_exclusive_group()
    held_out.add_argument("--split", metavar="COLUMN", help="a column that holds train or test")
    held_out.add_argument(
        "--test", type=Path, metavar="FILE", help="a second file, of held-out rows"
    )
    held_out.add_argument(
        "--folds", type=int, metavar="K", help="hold out each of K parts in turn (default: 5)"
    )
    command.add_argument(
        "--time", metavar="COLUMN", help="make the folds run forward in this column"
    )
    _judging_options(command)
    _several(command, "--procedure", "KIND", "besides plugin and integrated")
    command.add_argument(
        "--write-study",
        type=Path,
        metavar="FILE",
        help="write a study whose truth is the fitted model",
    )
    _output_options(command)


def _assess(command: ArgumentParser) -> None:
    command.add_argument("--observed", required=True, metavar="COLUMN", help="the counts that came")
    forecast = command.add_mutually_exclusive_group(required=True)
    forecast.add_argument("--mean", metavar="COLUMN", help="the expected count, exposure included")
    forecast.add_argument("--samples", metavar="PATTERN", help="columns of draws, such as 'draw_*'")
    forecast.add_argument(
        "--quantiles", metavar="PATTERN", help="columns such as q0.025 and q0.5, given as 'q*'"
    )
    command.add_argument(
        "--size",
        metavar="COLUMN_OR_NUMBER",
        help="with --mean, a negative binomial's size (default: Poisson)",
    )
    _data_options(command)
    command.add_argument("--time", metavar="COLUMN", help="look for drift and serial dependence")
    _judging_options(command)
    _output_options(command)


def _predict(command: ArgumentParser) -> None:
    _model_options(command)
    command.add_argument("new", type=Path, help="the rows to forecast; any outcomes are compared")
    command.add_argument("--family", help="negbin, the default, or poisson or nb1")
    zeros = command.add_mutually_exclusive_group()
    zeros.add_argument(
        "--zero-inflation",
        metavar="TERMS",
        help="for the log odds of an extra zero; 1 for a constant",
    )
    zeros.add_argument("--hurdle", metavar="TERMS", help="for the log odds of any zero")
    command.add_argument("--size", type=float, help="hold the size here")
    command.add_argument("--covariance", help="model, observed, quasi, sandwich or cluster")
    command.add_argument(
        "--firth", action="store_true", help="Poisson estimates that stay finite under separation"
    )
    command.add_argument(
        "--procedure", default="integrated", metavar="KIND", help="default: integrated"
    )
    command.add_argument("--level", type=float, default=0.95, metavar="L", help="default: 0.95")
    command.add_argument(
        "--side",
        choices=["both", "upper", "lower"],
        default="both",
        help="an interval, or a one-sided limit (default: both)",
    )
    totals = command.add_mutually_exclusive_group()
    totals.add_argument("--total", action="store_true", help="forecast the sum of all rows instead")
    totals.add_argument(
        "--total-by", metavar="COLUMN", help="forecast the sum in each level instead"
    )


def _report(command: ArgumentParser) -> None:
    command.add_argument(
        "folder", type=Path, metavar="DIR", help="where run or check wrote its result"
    )
    command.add_argument(
        "--figures",
        nargs="+",
        default=[],
        choices=["png", "svg", "pdf"],
        help="export to DIR/figures",
    )
    command.add_argument(
        "--tables", nargs="+", default=[], choices=["md", "csv", "tex"], help="export to DIR/tables"
    )
    _several(
        command,
        "--cell",
        "NAME=VALUE",
        "the settings, model, procedure or level to draw (default: the cell furthest off)",
    )
    _details_option(command)


def _init(command: ArgumentParser) -> None:
    command.add_argument(
        "path", type=Path, nargs="?", default=Path("study.toml"), help="default: study.toml"
    )


def parser() -> ArgumentParser:
    top = ArgumentParser(prog="simcount", description=simcount.__doc__)
    top.add_argument("--version", action="version", version=f"simcount {simcount.__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_options, purpose in (
        ("init", _init, "write a starter study"),
        ("run", _run, "run a simulation study"),
        ("solve", _solve, "find the setting at which a statistic meets a target"),
        ("simulate", _simulate, "print one replicate's data as CSV"),
        ("check", _check, "check a model's calibration on your own data"),
        ("assess", _assess, "judge forecasts that already exist"),
        ("predict", _predict, "forecast new rows, as CSV"),
        ("report", _report, "rebuild a report, and export its figures and tables"),
        ("compile", lambda _: None, "compile every kernel now, and not on first use"),
    ):
        add_options(commands.add_parser(name, help=purpose, description=purpose))
    return top
