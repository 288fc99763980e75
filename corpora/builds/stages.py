"""Running a build's two stages. Each runs only the tasks whose results are missing or damaged."""

from collections import Counter
from contextlib import closing

from corpora.builds.parts import DamagedPart, PartRecord, Parts
from corpora.builds.sealing import Sealing, Target
from corpora.core.errors import BuildError
from corpora.jobs.executors import Executor, run_pending
from corpora.token_files.manifest import Shard


def seal_shards(executor: Executor, parts: Parts, targets: list[Target], tries: int = 3) -> dict[Target, Shard]:
    """Seal these shards, first remaking any parts that are missing. A part is deleted once its last shard is sealed."""
    sealing = Sealing(parts, targets)
    pending = [number for number in range(len(targets)) if not sealing.is_done(number)]
    readers = Counter(task for number in pending for task in targets[number].tasks)
    run_parts(executor, parts, [task for task in sorted(readers) if not parts.is_done(task)])

    def free_parts(target: Target) -> None:
        for task in target.tasks:
            if not readers[task]:
                parts.path(task).unlink(missing_ok=True)

    for target in targets:  # Slurm jobs may have sealed shards while no command was running
        free_parts(target)
    try:
        # Seal the whole validation split first. One of its shards spans very many parts, and would keep them all on
        # disk.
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


def run_parts(executor: Executor, parts: Parts, tasks: list[int]) -> None:
    parts.prepare(tasks)
    list(run_pending(executor, parts, tasks))
