"""What must hold before a study may write to a folder."""

import json
import math
import unicodedata
from pathlib import Path

import xarray as xr

from simcount.errors import InputError, listing
from simcount.files import is_among, refuse_to_replace_inputs
from simcount.results import netcdf, store
from simcount.study import identity
from simcount.study.plan import Plan
from simcount.study.planner import plan_study
from simcount.study.sources import table_files

_LONGEST_NAME = 255


def refuse_what_cannot_be_saved(plan: Plan) -> None:
    """Find now what netCDF would refuse, or alter, only once the work is done."""
    for name in plan.axes:
        if len(name.encode()) > _LONGEST_NAME:
            raise InputError(
                f"vary: the name {name[:20]}... is too long for result.nc, which allows "
                f"{_LONGEST_NAME} bytes. Shorten it."
            )
        if name != (composed := unicodedata.normalize("NFC", name)):
            raise InputError(
                f"vary: the name {name!r} has an accent as a separate character, which result.nc "
                f"cannot hold. Write {composed!r} in composed form (NFC), or without accents."
            )
    for name, labels in {**plan.axes, **plan.recipe.layout.coordinates}.items():
        if labels and not netcdf.can_hold(xr.Dataset(coords={name: (name, labels)})):
            where = f"vary.{name}" if name in plan.axes else name
            raise InputError(
                f"{where}: result.nc cannot hold this name with the labels {listing(labels)}. Use "
                "plain words, or numbers of under 19 digits."
            )


def _what_would_be_lost(plan: Plan, folder: Path) -> str | None:
    if (stored := store.stored_attributes(folder)) is None:
        return None
    cells = stored.get("cell_digests", "").split()
    if stored.get("method_digest") != plan.method or not set(cells) <= set(plan.cell_digests):
        return "the result of a different study"
    if stored["software_digest"] != identity.software():
        return "a result from other versions of simcount or its libraries"
    if int(stored["replications"]) > plan.recipe.settings.replications:
        return f"a result with more replications, {stored['replications']}"
    targets, reached = plan.recipe.settings.precision, json.loads(stored.get("precision", "{}"))
    if any(targets.get(name, math.inf) > target for name, target in reached.items()):
        return f"a result with a finer precision, {reached}"
    return None


def with_stored_categories(plan: Plan, folder: Path, allow_code: bool) -> Plan:
    """More cells may suit other categories, but a study that grows keeps those that it had."""
    if "categories" in plan.source.config:
        return plan
    try:
        with netcdf.opened(folder / store.RESULT) as stored:
            edges = stored["category"].values.tolist() if "category" in stored.dims else None
    except InputError, FileNotFoundError:
        return plan
    if edges in (None, plan.recipe.settings.categories):
        return plan
    source = plan.source._replace(config=plan.source.config | {"categories": edges})
    grown = plan_study(source, allow_code=allow_code)
    return plan if _what_would_be_lost(grown, folder) else grown


def refuse_to_lose_inputs(plan: Plan, folder: Path) -> None:
    """A result that is run again into its own folder may grow, which loses nothing."""
    inputs, result = list(table_files(plan.source, plan.tables).values()), folder / store.RESULT
    if (file := plan.source.file) and (
        not is_among(result, [file]) or _what_would_be_lost(plan, folder)
    ):
        inputs.append(file)
    refuse_to_replace_inputs([folder / name for name in store.FILES], inputs)


def refuse_to_lose_results(plan: Plan, folder: Path) -> None:
    """A stored result may be replaced only by one that contains it."""
    if lost := _what_would_be_lost(plan, folder):
        raise store.refuse_to_replace(folder, lost)
