"""Tallying the units of one source, or a seeded sample of them, in worker processes."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from corpora.core.accounting import Ledger
from corpora.core.progress import progress_bar
from corpora.core.shuffling import permutation
from corpora.jobs.executors import LocalExecutor, WorkerKilled
from corpora.reports.inputs import SurveyedInput
from corpora.reports.tally import Tally

# An executor holds some memory for each task that it was given, and each result waits on disk until it is added.
_TASKS_AT_ONCE = 512


class DomainChunk(NamedTuple):
    """Some domains, each with its documents and how many of them are kept."""

    language: str | None
    counts: list[tuple[str, int, int]]


class TalliedUnit(NamedTuple):
    language: str | None
    tally: Tally | None
    """None for a unit without documents."""
    ledger: Ledger


class Sampling(NamedTuple):
    max_documents: int
    seed: int


@dataclass(frozen=True)
class _TallyUnits:
    """A task is a unit. It leaves two files: its `TalliedUnit`, and its domains, which may not fit in memory."""

    source: SurveyedInput
    folder: Path
    limit: int | None = None
    """The most documents to read of a unit."""
    name: str = "report"

    def is_done(self, task: int) -> bool:
        return False

    def run(self, task: int) -> None:
        unit, layout, ledger = self.source.units[task], self.source.layout, Ledger()
        batches = self.source.input.pipeline.verdicts(unit, ledger, self.limit)
        first = list(islice(batches, 1))
        language, whole = first[0].documents.language if first else None, None
        with self._path(task, "domains").open("wb") as domains:
            for number, measured in enumerate(layout.measure(chain(first, batches))):
                tally = Tally.of(layout, measured, task, (*self.source.survey.rank(unit, task), number))
                if whole is None:
                    whole = tally
                else:
                    whole.add(tally)
                pickle.dump(DomainChunk(language, measured.domain_counts()), domains)
        self._path(task, "tally").write_bytes(pickle.dumps(TalliedUnit(language, whole, ledger)))

    def tallied(self, task: int) -> TalliedUnit:
        return pickle.loads(self._path(task, "tally").read_bytes())

    def results(self, task: int) -> Iterator[TalliedUnit | DomainChunk]:
        yield self.tallied(task)
        with self._path(task, "domains").open("rb") as domains:
            while domains.peek(1):
                yield pickle.load(domains)
        for kind in ("tally", "domains"):
            self._path(task, kind).unlink()

    def _path(self, task: int, kind: str) -> Path:
        return self.folder / f"{task}.{kind}"


def scan(
    source: SurveyedInput, executor: LocalExecutor, folder: Path, sampling: Sampling | None
) -> Iterator[TalliedUnit | DomainChunk]:
    """Each unit's results, in an order that does not depend on the workers. `folder` is private to this process."""
    source.input.pipeline.prepare()
    stage = _TallyUnits(source, folder)
    try:
        yield from _scan_all(stage, executor) if sampling is None else _scan_sample(stage, executor, sampling)
    except WorkerKilled:
        raise WorkerKilled("A worker process was killed, perhaps for want of memory. Try fewer --workers.") from None


def _scan_all(stage: _TallyUnits, executor: LocalExecutor) -> Iterator[TalliedUnit | DomainChunk]:
    tasks = range(len(stage.source.units))
    with progress_bar(stage.name, "unit", len(tasks)) as bar:
        for first in tasks[::_TASKS_AT_ONCE]:
            for task in _run_in_order(stage, executor, tasks[first : first + _TASKS_AT_ONCE]):
                yield from stage.results(task)
                bar.update()


def _scan_sample(
    stage: _TallyUnits, executor: LocalExecutor, sampling: Sampling
) -> Iterator[TalliedUnit | DomainChunk]:
    """Read whole units in a seeded order, and of the last one as many documents as are still wanted."""
    order = permutation(len(stage.source.units), sampling.seed)
    left = sampling.max_documents
    with progress_bar(stage.name, "document", left) as bar:
        for first in range(0, len(order), executor.workers):
            tasks = order[first : first + executor.workers].tolist()
            for task in list(_run_in_order(replace(stage, limit=left), executor, tasks)):
                size = _num_documents(stage.tallied(task))
                # Its worker could not know how many documents the units before it hold, so it may have read too many.
                if size >= left and task != tasks[0]:
                    replace(stage, limit=left).run(task)
                yield from stage.results(task)
                bar.update(min(size, left))
                if (left := left - size) <= 0:
                    return


def _num_documents(unit: TalliedUnit) -> int:
    return unit.tally.totals["documents_read"] if unit.tally else 0


def _run_in_order(stage: _TallyUnits, executor: LocalExecutor, tasks: Sequence[int]) -> Iterator[int]:
    """Run the tasks, and yield each once it and all those before it have ended."""
    source, all_units = stage.source, stage.source.units
    units = [all_units[task] for task in tasks]
    if source.examples:
        source.survey.hold_versions(source.examples.source, units)
    source.input.source.index_units(units)
    ended = set[int]()
    with closing(executor.run(stage, tasks)) as running:
        for task in tasks:
            while task not in ended:
                ended.add(next(running))
            yield task
