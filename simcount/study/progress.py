"""The state of a run: what is still to hand out, and what has come back."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from simcount.results.dataset import Collector
from simcount.results.summary import Summary
from simcount.study.checkpoints import Checkpoints
from simcount.study.plan import Plan
from simcount.study.precision import is_precise, stage_end
from simcount.study.task import Assignment, TaskResult
from simcount.study.tree import Tree

_SAVE_EVERY = 0.5
# Of a full task. Shorter ones would cost more to schedule than they save at the end.
_SHORTEST_SHARE = 0.02


@dataclass
class _Running:
    """An unfinished cell. Without a precision, all its replicates are one stage."""

    tree: Tree
    stage: range
    earlier: Summary | None = None  # of the stages before


class Progress:
    def __init__(self, plan: Plan, checkpoints: Checkpoints | None) -> None:
        settings = plan.recipe.settings
        self._plan, self._checkpoints, self._replications = plan, checkpoints, settings.replications
        self.collector = Collector(
            plan.recipe.layout, plan.axes, settings.replications * settings.keep_replicates
        )
        self.on_advance: Callable[[int], object] = lambda replicates: None
        self._precision = settings.precision
        self._running: dict[int, _Running] = {}
        self._unsaved: set[int] = set()
        self._queue: deque[tuple[int, range]] = deque()
        self._next_save = 0.0
        # Guessed seconds are turned into real ones by the ratio seen so far.
        self._guessed_left = 0.0
        self._guessed_done = self._spent = 1e-3
        self.reused = 0
        # Each cell's work goes to the front of the queue, so that few are unfinished at once.
        for cell, own in reversed(list(enumerate(plan.cells))):
            stored = checkpoints.load(cell) if checkpoints else {}
            tree = Tree(own.block, stored, staged=bool(self._precision))
            if checkpoints and tree.replicates > self._replications:
                checkpoints.refuse_to_shorten()
            tree.fit_to(self._replications)
            self.reused += tree.replicates
            self._running[cell] = _Running(tree, range(0))
            self._begin_next_stage(cell)
            self._move_on(cell)
        # Under a precision, how much there is to do is not known yet.
        self.to_do = None if self._precision else self._replications * len(plan.cells) - self.reused

    @property
    def unfinished(self) -> bool:
        return bool(self._running)

    def _guess(self, cell: int, replicates: range) -> float:
        return len(replicates) * self._plan.cells[cell].seconds

    def _put_first(self, work: list[tuple[int, range]]) -> None:
        self._queue.extendleft(reversed(work))
        self._guessed_left += sum(self._guess(*entry) for entry in work)

    def _begin_next_stage(self, cell: int) -> None:
        running, stop = self._running[cell], self._replications
        start = running.stage.stop
        running.stage = range(start, min(stage_end(start), stop) if self._precision else stop)
        self._put_first([(cell, gap) for gap in running.tree.gaps(running.stage)])

    def _move_on(self, cell: int) -> None:
        """Past each stage that is complete, until the cell is finished or has work to wait for."""
        running, layout = self._running[cell], self._plan.recipe.layout
        while not any(running.tree.gaps(running.stage)):
            summary = running.earlier = running.tree.merged(running.stage, running.earlier)
            precise = is_precise(summary, layout, self._precision) if self._precision else None
            if precise or running.stage.stop == self._replications:
                if self._checkpoints and cell in self._unsaved:
                    self._checkpoints.save(cell, running.tree)
                self._unsaved.discard(cell)
                del self._running[cell]
                self.collector.add(self._plan.cells[cell].cell.position, summary, precise)
                return
            self._begin_next_stage(cell)

    def next_task(self, seconds: float, workers: int) -> list[Assignment]:
        """About this much work, and less towards the end so that workers finish together."""
        full = seconds * self._guessed_done / self._spent
        budget = min(full, max(self._guessed_left / (2 * workers), _SHORTEST_SHARE * full))
        pieces: list[Assignment] = []
        while self._queue and (budget > 0 or not pieces):
            cell, replicates = self._queue.popleft()
            plan = self._plan.cells[cell]
            length = plan.block * (int(max(budget, 0) / (plan.block * plan.seconds)) + 1)
            if rest := replicates[length:]:
                self._queue.appendleft((cell, rest))
            pieces.append(Assignment(cell, plan, replicates[:length]))
            taken = self._guess(cell, replicates[:length])
            budget, self._guessed_left = budget - taken, self._guessed_left - taken
        return pieces

    def accept(self, outcome: TaskResult) -> None:
        self._put_first(outcome.left)
        # Old timings fade, since cells differ and the first task may have had to compile.
        self._spent = 0.5 * self._spent + outcome.seconds
        self._guessed_done = 0.5 * self._guessed_done
        for cell, tree in outcome.done:
            for first, summary in tree.nodes.items():
                self._running[cell].tree.add(first, summary)
            self._unsaved.add(cell)
            self._guessed_done += self._guess(cell, range(tree.replicates))
            self._move_on(cell)
            self.on_advance(tree.replicates)
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        began = time.monotonic()
        while self._checkpoints and self._unsaved:
            cell = self._unsaved.pop()
            self._checkpoints.save(cell, self._running[cell].tree)
        # Kept replicates make large files, which are not allowed to take over the run.
        self._next_save = began + max(_SAVE_EVERY, 10 * (time.monotonic() - began))
