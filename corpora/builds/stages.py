"""Running a build's two stages. Each runs only the tasks whose results are missing or damaged."""

import math
from collections import Counter
from contextlib import closing

from corpora.builds.executors import Executor, run_pending
from corpora.builds.parts import DamagedPart, PartRecord, Parts
from corpora.builds.sealing import Sealing, Target
from corpora.errors import BuildError, warn
from corpora.manifest import Shard


def read_parts(executor: Executor, parts: Parts) -> int:
    """Run the tasks that have no record, and return how many of the first tasks the build consists of."""
    limit, num_tasks = parts.plan.settings.max_tokens, len(parts.tasks)
    done = num_tokens = 0
    while done < num_tasks:
        # With a limit, go in waves: as many tasks as seem to be needed, but few until that estimate can be trusted.
        wave = num_tasks
        if limit:
            needed = math.ceil((limit - num_tokens) * done / num_tokens) if num_tokens else num_tasks
            wave = min(needed, max(8, 3 * done)) if done else 1
        tasks = range(done, min(done + wave, num_tasks))
        _run_parts(executor, parts, [task for task in tasks if parts.record(task) is None])
        for task in tasks:
            done = task + 1
            if limit:
                num_tokens += int(require_record(parts, task).lengths.sum())
                if num_tokens >= limit:
                    return done
    if limit:
        warn(f"The sources hold only {num_tokens:,} tokens, fewer than max_tokens.")
    return num_tasks


def seal_shards(executor: Executor, parts: Parts, targets: list[Target], tries: int = 3) -> dict[Target, Shard]:
    """Seal these shards, reading again the parts that they need and lack. A part is removed with its last shard."""
    sealing = Sealing(parts, targets)
    pending = [number for number in range(len(targets)) if not sealing.is_done(number)]
    readers = Counter(task for number in pending for task in targets[number].tasks)
    _run_parts(executor, parts, [task for task in sorted(readers) if not parts.is_done(task)])

    def free_parts(target: Target) -> None:
        for task in target.tasks:
            if not readers[task]:
                parts.path(task).unlink(missing_ok=True)

    for target in targets:  # jobs may have sealed some with no command there to follow them
        free_parts(target)
    try:
        # Validation first, and to its end: one of its shards spans very many parts, and would keep them all on disk.
        for split in reversed(range(len(parts.plan.splits))):
            numbers = [number for number in pending if targets[number].split == split]
            with closing(run_pending(executor, sealing, numbers)) as sealed:
                for number in sealed:
                    readers.subtract(targets[number].tasks)
                    free_parts(targets[number])
    except DamagedPart:
        if tries == 1:
            raise
        return seal_shards(executor, parts, targets, tries - 1)
    return {target: sealing.shard(number) for number, target in enumerate(targets)}


def require_record(parts: Parts, task: int) -> PartRecord:
    record = parts.record(task)
    if record is None:
        raise BuildError(f"The record of {parts.path(task)} has gone or is damaged. Run the same command again.")
    return record


def _run_parts(executor: Executor, parts: Parts, tasks: list[int]) -> None:
    parts.prepare(tasks)
    list(run_pending(executor, parts, tasks))
