"""What one worker does at a time: a few seconds' worth of blocks."""

import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from simcount.config.models import BuiltIn, Model
from simcount.results.summary import Summary
from simcount.study.allocator import keep_freed_memory
from simcount.study.block import Block
from simcount.study.extensions import run_own_model, run_own_procedure, run_own_statistics
from simcount.study.loading import under
from simcount.study.recipe import CellPlan, Recipe, Tables
from simcount.study.tree import Tree
from simcount.truth.sample import batch_size


class Assignment(NamedTuple):
    """Replicates of one cell, starting at a block's boundary."""

    cell: int
    plan: CellPlan
    replicates: range


class TaskResult(NamedTuple):
    done: list[tuple[int, Tree]]  # by cell
    left: list[tuple[int, range]]  # what time ran out for
    seconds: float


def _summarize(block: Block) -> Summary:
    block.measure_truth()
    for model, (label, spec) in enumerate(block.plan.methods.models.items()):
        if not isinstance(spec, Model):
            run_own_model(block, model, label, spec)
        elif (fitted := block.fit(model, label, spec)) and block.recipe.layout.needs_forecasts:
            for index, procedure in enumerate(block.plan.methods.procedures.values()):
                if isinstance(procedure, BuiltIn):
                    block.forecast(model, index, procedure, *fitted)
                else:
                    run_own_procedure(block, model, label, index, spec, procedure, fitted[1])
            if block.own_statistics:
                run_own_statistics(block, model, label, spec, fitted[1])
    return block.summary()


def _reads_test_counts(recipe: Recipe, plan: CellPlan) -> bool:
    """A study of built-in models' coefficients does not, and is spared drawing them."""
    built_in = all(isinstance(model, Model) for model in plan.methods.models.values())
    others = set(recipe.settings.statistics) - {"coefficients", "hypotheses"}
    return bool(others or plan.methods.own_statistics) or not built_in


def blocks(
    recipe: Recipe, plan: CellPlan, tables: Tables, replicates: range
) -> Iterator[tuple[int, Summary]]:
    """Each block's first replicate and its summary."""
    # Data are drawn for as many blocks at once as share their random streams.
    batch = plan.block if plan.own_truths else min(map(batch_size, plan.cell.populations.values()))
    start = replicates.start
    while start < replicates.stop:
        stop, truths = min((start // batch + 1) * batch, replicates.stop), plan.truths(tables)
        with under("truth.", plan.cell):
            data = {
                name: truth.sample(start, stop, name == "train" or _reads_test_counts(recipe, plan))
                for name, truth in truths.items()
            }
        for first in range(start, stop, plan.block):
            some = slice(first - start, first - start + plan.block)
            samples = {name: sample.take(some) for name, sample in data.items()}
            # A wild fit may overflow. What comes of it is counted or shown, not warned about.
            with np.errstate(all="ignore"):
                summary = _summarize(
                    Block(recipe, plan, samples, first, truths["train"].dispersion)
                )
            yield first, summary
        start = stop


def run_task(
    recipe: Recipe,
    pieces: Sequence[Assignment],
    tables: Tables,
    seconds: float,
    stop: threading.Event | None = None,
) -> TaskResult:
    """Work through the pieces until they are done or the time is up."""
    keep_freed_memory()
    began = time.perf_counter()
    done: list[tuple[int, Tree]] = []
    left: list[tuple[int, range]] = []

    def time_is_up() -> bool:
        return time.perf_counter() - began > seconds or bool(stop and stop.is_set())

    for cell, plan, replicates in pieces:
        tree = Tree(plan.block)
        if not (done and time_is_up()):
            done.append((cell, tree))
            for first, summary in blocks(recipe, plan, tables, replicates):
                tree.add(first, summary)
                if time_is_up():
                    break
        if rest := replicates[tree.replicates :]:
            left.append((cell, rest))
    return TaskResult(done, left, time.perf_counter() - began)
