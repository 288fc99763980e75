"""Where tasks run. An executor has one operation: run these tasks."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from corpora.core.errors import BuildError, OptionError, unknown
from corpora.core.options import from_options, whole_number
from corpora.core.progress import progress_bar


class WorkerKilled(BuildError):
    """A worker process was killed from outside, for example for lack of memory. A retry may well succeed."""


class JobStage(Protocol):
    """Numbered tasks of one kind. The stage is pickled once for each worker or Slurm job.

    A task writes its result to files atomically. So a task may be killed at any moment, and may be run twice, even by
    two processes at once.
    """

    @property
    def name(self) -> str:
        """A word for the progress bar, and for the names of jobs and their logs."""

    @property
    def folder(self) -> Path:
        """The folder of the work in progress, which all machines see. Executors may keep files below it."""

    def is_done(self, task: int) -> bool: ...

    def run(self, task: int) -> None: ...


class Executor(Protocol):
    def run(self, stage: JobStage, tasks: Sequence[int]) -> Generator[int, None, None]:
        """Run these tasks, and yield each as it ends. A task's `CorporaError` stops the others, and is raised."""


def make_executor(name: str, workers: int | None, slurm: Mapping[str, Any] | None) -> Executor:
    if not isinstance(slurm, Mapping | None):
        raise OptionError(f'slurm is a mapping, such as {{"partition": "cpu"}}, but it is {slurm!r}.')
    workers = None if workers is None else whole_number("workers", workers, least=1)
    if name == "slurm":
        from corpora.jobs.slurm import SlurmExecutor

        return from_options(SlurmExecutor, {"workers": workers, **(slurm or {})})
    if name != "local":
        raise unknown("executor", name, ["local", "slurm"])
    if slurm:
        raise OptionError(f"The Slurm options ({', '.join(slurm)}) need the slurm executor. Add --executor slurm.")
    return LocalExecutor(workers or num_cores())


def num_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_pending(executor: Executor, stage: JobStage, tasks: Sequence[int]) -> Generator[int, None, None]:
    """Run those of `tasks` that are not done, with a progress bar, and yield each as it ends."""
    pending = [task for task in tasks if not stage.is_done(task)]
    if not pending:
        return
    bar = progress_bar(stage.name, "task", len(tasks), done=len(tasks) - len(pending))
    with bar, closing(executor.run(stage, pending)) as ended:
        for task in ended:
            bar.update()
            yield task


@dataclass(frozen=True)
class LocalExecutor:
    """Runs tasks in processes on this machine. The workers exit with their parent, even if the parent is killed."""

    workers: int

    def run(self, stage: JobStage, tasks: Sequence[int]) -> Generator[int, None, None]:
        workers = min(self.workers, len(tasks))
        if workers == 1:
            for task in tasks:
                stage.run(task)
                yield task
            return
        # Forked workers need not import everything again, and the user's script needs no __main__ guard.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        if context.get_start_method() != "fork":
            _require_main_guard(context)
        worker_end, parent_end = context.Pipe(duplex=False)
        pool = ProcessPoolExecutor(workers, context, _start_worker, (stage, worker_end, parent_end))
        try:
            futures = {pool.submit(_run_task, task): task for task in tasks}
            for future in as_completed(futures):
                future.result()
                yield futures[future]
        except BrokenProcessPool:
            raise WorkerKilled(
                "A worker process was killed, perhaps for want of memory. "
                "Run the same command again, with fewer --workers if it recurs: finished work is kept."
            ) from None
        finally:
            parent_end.close()
            pool.shutdown()
            worker_end.close()


@cache
def _require_main_guard(context: Any) -> None:
    """Check that the user's script can be imported safely, by spawning one process that does nothing.

    A spawned process imports the user's script, and fails if that import starts the job again. The pool cannot report
    this fault clearly: it takes such a worker for killed, or hangs while it sends the stage to the worker.
    """
    trial = context.Process()
    trial.start()
    trial.join()
    if trial.exitcode > 0:
        raise BuildError(
            "A worker process failed while importing your script, which each worker does on this system. "
            'Put the work of the script under `if __name__ == "__main__":`, or pass workers=1.'
        )


_stage: JobStage


def _start_worker(stage: JobStage, worker_end: Any, parent_end: Any) -> None:
    global _stage
    _stage = stage
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent alone reports Ctrl-C
    parent_end.close()
    threading.Thread(target=_exit_with_parent, args=[worker_end], daemon=True).start()


def _exit_with_parent(worker_end: Any) -> None:
    """Wait until the parent closes its end of the pipe or dies, and then exit. No data is ever sent."""
    with suppress(EOFError):
        worker_end.recv()
    os._exit(1)


def _run_task(task: int) -> None:
    _stage.run(task)
