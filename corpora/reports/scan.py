"""Tallying every shard of a selection, in worker processes."""

import pickle
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from corpora.core.accounting import Ledger
from corpora.core.progress import progress_bar
from corpora.jobs.executors import Executor, WorkerKilled
from corpora.reports.measuring import measure
from corpora.reports.subject import Subject
from corpora.reports.tally import Tally

# An executor holds some memory for each task that it was given, and each result waits on disk until it is added.
_TASKS_AT_ONCE = 512


class TalliedUnit(NamedTuple):
    language: str
    tally: Tally
    domains: list[tuple[str, int, int]]
    ledger: Ledger


@dataclass(frozen=True)
class _Scan:
    """A task is a shard."""

    subject: Subject
    folder: Path
    name: str = "report"

    def path(self, task: int) -> Path:
        return self.folder / f"{task}.pickle"

    def is_done(self, task: int) -> bool:
        return False

    def run(self, task: int) -> None:
        tag, ledger = self.subject.units("train")[task], Ledger()
        measured = measure(self.subject, tag, ledger)
        scanned = TalliedUnit(tag.language, Tally.of(self.subject, measured), measured.domain_counts(), ledger)
        self.path(task).write_bytes(pickle.dumps(scanned))


def scan(subject: Subject, executor: Executor, folder: Path) -> Iterator[TalliedUnit]:
    """Each shard's result, in no particular order. `folder` must be private to this process."""
    stage, tasks = _Scan(subject, folder), range(len(subject.units("train")))
    try:
        with progress_bar(stage.name, "shard", len(tasks)) as bar:
            for first in tasks[::_TASKS_AT_ONCE]:
                with closing(executor.run(stage, tasks[first : first + _TASKS_AT_ONCE])) as ended:
                    for task in ended:
                        yield pickle.loads(stage.path(task).read_bytes())
                        stage.path(task).unlink()
                        bar.update()
    except WorkerKilled:
        raise WorkerKilled("A worker process was killed, perhaps for want of memory. Try fewer --workers.") from None
