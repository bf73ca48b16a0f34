"""The state of a run: what is still to hand out, and what has come back."""

import time
from collections import deque
from collections.abc import Callable

from simcount.results.dataset import Collector
from simcount.study.checkpoints import Checkpoints
from simcount.study.plan import Plan
from simcount.study.task import Outcome, Piece
from simcount.study.tree import Tree

_SAVE_EVERY = 0.5
# Of a full task. Shorter ones would cost more to schedule than they save at the end.
_SHORTEST_SHARE = 0.02


class Progress:
    def __init__(self, plan: Plan, checkpoints: Checkpoints | None) -> None:
        settings = plan.recipe.settings
        self._plan, self._checkpoints, self._replications = plan, checkpoints, settings.replications
        self.collector = Collector(
            plan.recipe.layout, plan.axes, settings.replications * settings.keep_replicates
        )
        self.on_advance: Callable[[int], object] = lambda replicates: None
        self._trees: dict[int, Tree] = {}
        self._unsaved: set[int] = set()
        self._queue: deque[tuple[int, range]] = deque()
        self._next_save = 0.0
        for cell, own in enumerate(plan.cells):
            tree = self._trees[cell] = Tree(
                own.block, checkpoints.load(cell) if checkpoints else {}
            )
            if checkpoints and tree.replicates > self._replications:
                checkpoints.refuse_to_shorten()
            tree.fit_to(self._replications)
            self._queue += [(cell, gap) for gap in tree.gaps(self._replications)]
            self._collect_if_finished(cell)
        self.to_do = sum(len(replicates) for _, replicates in self._queue)
        # Guessed seconds are turned into real ones by the ratio seen so far.
        self._guessed_left = sum(self._guess(*entry) for entry in self._queue)
        self._guessed_done = self._spent = 1e-3

    @property
    def unfinished(self) -> bool:
        return bool(self._trees)

    def _guess(self, cell: int, replicates: range) -> float:
        return len(replicates) * self._plan.cells[cell].seconds

    def _collect_if_finished(self, cell: int) -> None:
        if self._trees[cell].replicates == self._replications:
            if self._checkpoints and cell in self._unsaved:
                self._checkpoints.save(cell, self._trees[cell])
            self._unsaved.discard(cell)
            self.collector.add(cell, self._trees.pop(cell).whole())

    def next_task(self, seconds: float, workers: int) -> list[Piece]:
        """About this much work, and less towards the end so that workers finish together."""
        full = seconds * self._guessed_done / self._spent
        budget = min(full, max(self._guessed_left / (2 * workers), _SHORTEST_SHARE * full))
        pieces: list[Piece] = []
        while self._queue and (budget > 0 or not pieces):
            cell, replicates = self._queue.popleft()
            plan = self._plan.cells[cell]
            length = plan.block * (int(max(budget, 0) / (plan.block * plan.seconds)) + 1)
            if rest := replicates[length:]:
                self._queue.appendleft((cell, rest))
            pieces.append(Piece(cell, plan, replicates[:length]))
            taken = self._guess(cell, replicates[:length])
            budget, self._guessed_left = budget - taken, self._guessed_left - taken
        return pieces

    def accept(self, outcome: Outcome) -> None:
        for cell, replicates in reversed(outcome.left):
            self._queue.appendleft((cell, replicates))
            self._guessed_left += self._guess(cell, replicates)
        # Old timings fade, since cells differ and the first task may have had to compile.
        self._spent = 0.5 * self._spent + outcome.seconds
        self._guessed_done = 0.5 * self._guessed_done
        for cell, tree in outcome.done:
            for first, summary in tree.nodes.items():
                self._trees[cell].add(first, summary)
            self._unsaved.add(cell)
            self._guessed_done += self._guess(cell, range(tree.replicates))
            self._collect_if_finished(cell)
            self.on_advance(tree.replicates)
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        began = time.monotonic()
        while self._checkpoints and self._unsaved:
            cell = self._unsaved.pop()
            self._checkpoints.save(cell, self._trees[cell])
        # Kept replicates make large files, which are not allowed to take over the run.
        self._next_save = began + max(_SAVE_EVERY, 10 * (time.monotonic() - began))
