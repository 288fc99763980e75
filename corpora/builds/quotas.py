"""Reading as much as a build needs: everything, or under `max_tokens` each source's quota."""

import math
from bisect import bisect_left
from collections.abc import Mapping

import numpy as np

from corpora.builds.parts import Parts
from corpora.builds.stages import require_record, run_parts
from corpora.core.errors import warn
from corpora.core.ragged import Array, offsets_of
from corpora.jobs.executors import Executor
from corpora.token_files.manifest import Taken


def read_parts(executor: Executor, parts: Parts) -> list[Taken] | None:
    """Run the tasks that are needed and have no record. Under `max_tokens`, return what is taken of each task group.

    The result follows from the tasks' records alone, so the workers, the waves and the resumes do not change it.
    """
    limit = parts.plan.settings.max_tokens
    if limit is None:
        run_parts(executor, parts, [task for task in range(len(parts.tasks)) if parts.record(task) is None])
        return None
    groups = [_GroupProgress(parts, tasks) for tasks in parts.tasks.groups]
    quotas = _fill_quotas(executor, parts, dict(zip(groups, parts.plan.estimated_tokens or [1], strict=True)), limit)
    if (num_tokens := sum(group.num_tokens for group in groups)) < limit:
        warn(f"The sources hold only {num_tokens:,} tokens, fewer than max_tokens.")
    # Whole documents leave some of each quota unused. Offer the sum of that to each group in turn.
    held = {group: group.take(quotas[group])[1] for group in groups}
    taken = []
    for group in groups:
        quota = held[group] + limit - sum(held.values())
        _read_up_to(executor, parts, {group: quota})
        portion, held[group] = group.take(quota)
        taken.append(portion)
    return taken


class _GroupProgress:
    """A group of tasks, which are taken in order, and the tokens of those that have been read."""

    def __init__(self, parts: Parts, tasks: Array) -> None:
        self._parts, self._tasks = parts, tasks
        self._totals = [0]
        """The tokens of the first 0, 1, 2 and so on tasks."""

    @property
    def num_tokens(self) -> int:
        return self._totals[-1]

    def next_wave(self, quota: int) -> list[int]:
        """The tasks to run next: as many as the quota seems to need, but few until that estimate can be trusted."""
        done, lacking = len(self._totals) - 1, quota - self.num_tokens
        if lacking <= 0:
            return []
        needed = math.ceil(lacking * done / self.num_tokens) if self.num_tokens else len(self._tasks)
        return self._tasks[done : done + (min(needed, max(8, 3 * done)) if done else 1)].tolist()

    def add(self, wave: list[int]) -> None:
        for task in wave:
            self._totals.append(self.num_tokens + int(require_record(self._parts, task).lengths.sum()))

    def take(self, quota: int) -> tuple[Taken, int]:
        """The longest run of whole documents that fits the quota, and its tokens."""
        num_tasks = min(bisect_left(self._totals, quota), len(self._totals) - 1)
        if not num_tasks:
            return Taken(0, 0), 0
        lengths = require_record(self._parts, int(self._tasks[num_tasks - 1])).lengths
        totals = self._totals[num_tasks - 1] + offsets_of(lengths)
        stop = int(np.searchsorted(totals, quota, "right")) - 1
        return Taken(num_tasks, stop), int(totals[stop])


def _fill_quotas(
    executor: Executor, parts: Parts, weights: Mapping[_GroupProgress, int], limit: int
) -> dict[_GroupProgress, int]:
    """Divide the limit by weight, and read that much. What a group proves to lack is divided among the others."""
    exhausted: dict[_GroupProgress, int] = {}
    while True:
        others = {group: max(weight, 1) for group, weight in weights.items() if group not in exhausted}
        room, total = limit - sum(exhausted.values()), sum(others.values())
        quotas = {group: room * weight // total for group, weight in others.items()}
        _read_up_to(executor, parts, quotas)
        short = {group: group.num_tokens for group, quota in quotas.items() if group.num_tokens < quota}
        if not short:
            return exhausted | quotas
        exhausted |= short


def _read_up_to(executor: Executor, parts: Parts, quotas: Mapping[_GroupProgress, int]) -> None:
    """Read in waves, for all the groups at once, until each has reached its quota or its end."""
    while waves := {group: wave for group, quota in quotas.items() if (wave := group.next_wave(quota))}:
        run_parts(executor, parts, [task for wave in waves.values() for task in wave if parts.record(task) is None])
        for group, wave in waves.items():
            group.add(wave)
