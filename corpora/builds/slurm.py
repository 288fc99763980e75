"""Tasks as Slurm job arrays, submitted through submitit.

Nothing is kept about the jobs but their name, which follows from the work folder. So a command that died and is run
again finds them in the queue, whenever it died. Whether a task has ended is read from its files, and whether a job is
alive from `squeue`, since many clusters have no accounting for `sacct`.
"""

import math
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corpora.builds.executors import LocalExecutor, Stage, WorkerKilled
from corpora.errors import BuildError, CorporaError, NetworkError, OptionError, warn
from corpora.options import digest, require_positive

TRIES = 3
"""The rounds of jobs in a row that may end without finishing any task."""
MAX_ARRAY_SIZE = 1000  # Slurm's default limit
_JOBS_FOLDER = "slurm"
_OUR_OPTIONS = ("array", "job-name", "output", "error")


@dataclass(frozen=True, kw_only=True)
class SlurmExecutor:
    workers: int = 1
    jobs: int = 64
    partition: str | None = None
    account: str | None = None
    time: str | int = 240
    memory: str | None = None
    options: Any = ()
    """Other options of sbatch: a mapping, or `"key=value"` strings."""

    def __post_init__(self) -> None:
        require_positive(jobs=self.jobs)
        for name in self._sbatch_options().keys() & _OUR_OPTIONS:
            raise OptionError(f"The sbatch option {name} is needed to follow the jobs. Leave it out.")
        try:
            import submitit  # noqa: F401
        except ImportError:
            raise OptionError("The slurm executor needs submitit. Install the extra: pip install '.[slurm]'.") from None
        if not (shutil.which("sbatch") and shutil.which("squeue")):
            raise OptionError("sbatch and squeue are not on the PATH. Run this on a login node, or --executor local.")

    def run(self, stage: Stage, tasks: Sequence[int]) -> Generator[int, None, None]:
        name = f"corpora-{stage.name}-{_mark(stage.folder)}"
        pending, fruitless = list(tasks), 0
        if name in _queued_names():
            warn(f"Picking up the jobs {name}, which are still in the queue.")
        try:
            pending = yield from _follow(stage, pending, name, [])
            while pending:
                jobs, before = self._submit(stage, pending, name), len(pending)
                pending = yield from _follow(stage, pending, name, jobs)
                fruitless = fruitless + 1 if len(pending) == before else 0
                if fruitless == TRIES:
                    raise _failure(stage, pending, Path(jobs[0].paths.stdout))
                if pending:
                    warn(f"Jobs ended with {len(pending):,} {stage.name} task(s) unfinished. They are submitted again.")
        except (KeyboardInterrupt, GeneratorExit):
            _cancel(name)
            raise

    def _submit(self, stage: Stage, tasks: list[int], name: str) -> list[Any]:
        import submitit

        count = min(self.jobs, MAX_ARRAY_SIZE, math.ceil(len(tasks) / self.workers))
        executor = submitit.SlurmExecutor(stage.folder / _JOBS_FOLDER)
        executor.update_parameters(
            job_name=name,
            cpus_per_task=self.workers,
            array_parallelism=count,
            stderr_to_stdout=True,
            signal_delay_s=0,  # there is nothing to save before the time is up
            use_srun=False,
            additional_parameters=self._sbatch_options(),
        )
        configuration = {name: value for name, value in os.environ.items() if name == "SLURM_CONF"}
        try:
            with submitit.helpers.clean_env():  # we may be running in a job ourselves, whose variables would leak
                os.environ.update(configuration)
                return executor.submit_array([_Job(stage, tasks[index::count], self.workers) for index in range(count)])
        except submitit.core.utils.FailedJobError as error:
            raise BuildError(f"sbatch refused the jobs: {str(error).strip()}. Check the --slurm options.") from None

    def _sbatch_options(self) -> dict[str, Any]:
        pairs = self.options.items() if isinstance(self.options, Mapping) else map(_split_option, self.options)
        named = {"partition": self.partition, "account": self.account, "time": self.time, "mem": self.memory}
        given = {**named, **{key.lstrip("-").replace("_", "-"): value for key, value in pairs}}
        return {key: value for key, value in given.items() if value is not None}


def cancel_jobs(work: Path) -> None:
    """End the jobs that a dead command left at work in this folder, and wait until none can write any more."""
    if not ((work / _JOBS_FOLDER).exists() and shutil.which("squeue")):
        return
    while names := [name for name in _queued_names() if name.endswith(f"-{_mark(work)}")]:
        for name in names:
            _cancel(name)
        time.sleep(1)


def _mark(work: Path) -> str:
    """How the names of a folder's jobs end."""
    return digest(str(work.resolve()))[:10]


def _split_option(text: str) -> tuple[str, str | bool]:
    key, equals, value = text.partition("=")
    return key, value if equals else True


@dataclass(frozen=True)
class _Job:
    stage: Stage
    tasks: list[int]
    workers: int

    def __call__(self) -> CorporaError | None:
        """Returns an error that another try would only meet again. Any other fails the job."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, and scancel would have to wait
        tasks = [task for task in self.tasks if not self.stage.is_done(task)]
        try:
            for task in LocalExecutor(self.workers).run(self.stage, tasks) if tasks else ():
                print(f"{self.stage.name} task {task} is done", flush=True)
        except (NetworkError, WorkerKilled):
            raise
        except CorporaError as error:
            print(error, flush=True)
            return error
        return None


def _follow(stage: Stage, pending: list[int], name: str, jobs: list[Any]) -> Generator[int, None, list[int]]:
    """Yield tasks as they end, until the queue holds no job called `name`. Returns the others."""
    started = time.monotonic()
    while True:
        is_queued = name in _queued_names()
        ended = set(filter(stage.is_done, pending))
        yield from sorted(ended)
        pending = [task for task in pending if task not in ended]
        for job in (job for job in jobs if job.paths.result_pickle.exists()):
            try:
                result = job.result()
            except RuntimeError:  # submitit's word for a job that failed: its tasks are submitted again
                continue
            if isinstance(result, CorporaError):
                _cancel(name)
                result.args = (f"{result} The job's log is {job.paths.stdout}.",)
                raise result
        if not is_queued:
            return pending
        time.sleep(min(0.5 + (time.monotonic() - started) / 20, 30))  # the controller serves the whole cluster


def _queued_names() -> set[str]:
    """The names of this user's jobs that wait or run."""
    command = ["squeue", "--me", "--all", "--noheader", "--format=%j"]
    for wait in (1, 5, 30, 0):  # a busy controller times out now and then
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if not done.returncode:
            return set(done.stdout.splitlines())
        time.sleep(wait)
    raise BuildError(
        f"squeue keeps failing: {done.stderr.strip()}. The jobs go on; run the same command to follow them."
    )


def _cancel(name: str) -> None:
    subprocess.run(["scancel", f"--name={name}"], capture_output=True)


def _failure(stage: Stage, pending: list[int], log: Path) -> BuildError:
    lines = log.read_text(errors="replace").splitlines() if log.exists() else ["(the job never started)"]
    ending = "".join(f"\n  {line}" for line in [line for line in lines if not re.match(r"\s|Traceback", line)][-6:])
    return BuildError(
        f"{len(pending):,} {stage.name} task(s) are unfinished after {TRIES} tries. The log {log} ends:{ending}\n"
        "Put that right, perhaps with more --slurm-time or --slurm-memory, and run again: finished work is kept."
    )
