"""Tasks as Slurm job arrays, submitted through submitit.

No job ids are stored. The jobs' name is derived from the work folder, so a command that died at any point finds its
jobs in the queue when it is run again. A task's files tell whether the task has ended, and `squeue` tells whether a job
is alive. `sacct` is not used, since many clusters have no accounting.
"""

import math
import os
import pickle
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corpora.core.errors import BuildError, CorporaError, NetworkError, OptionError, warn
from corpora.core.options import digest, require_positive
from corpora.jobs.executors import JobStage, LocalExecutor, WorkerKilled

TRIES = 3
"""Give up after this many submissions in a row that finish no task."""
MAX_ARRAY_SIZE = 1000  # Slurm's default limit
_JOBS_FOLDER = "slurm"
CANCEL_SECONDS = 300
_OUR_OPTIONS = ("array", "job-name", "output", "error", "clusters")
_SITE_DEFAULTS = ("account", "partition", "qos", "reservation", "constraint", "wckey")
"""Options that sites tell their users to set once, as SBATCH_ACCOUNT and so on."""
_ORDINARY_REASONS = ("None", "Priority", "Resources", "JobArrayTaskLimit", "BeginTime")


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
        require_positive(jobs=self.jobs, workers=self.workers)
        if reserved := self._sbatch_options().keys() & _OUR_OPTIONS:
            raise OptionError(f"The sbatch option {min(reserved)} would keep us from following the jobs. Leave it out.")
        try:
            import submitit  # noqa: F401
        except ImportError:
            raise OptionError("The slurm executor needs submitit. Install the extra: pip install '.[slurm]'.") from None
        if not (shutil.which("sbatch") and shutil.which("squeue")):
            raise OptionError("sbatch and squeue are not on the PATH. Run this on a login node, or --executor local.")

    def run(self, stage: JobStage, tasks: Sequence[int]) -> Generator[int, None, None]:
        if "%" in str(stage.folder):
            raise OptionError(f"Slurm takes the % in {stage.folder} for a pattern. Choose an --out without one.")
        name = f"corpora-{stage.name}-{_name_suffix(stage.folder)}"
        pending, failed_rounds = list(tasks), 0
        if name in _queue():
            warn(f"Picking up the jobs {name}, which are still in the queue.")
        try:
            pending = yield from _follow(stage, pending, name, [])
            while pending:
                jobs, before = self._submit(stage, pending, name), len(pending)
                pending = yield from _follow(stage, pending, name, jobs)
                failed_rounds = failed_rounds + 1 if len(pending) == before else 0
                if failed_rounds == TRIES:
                    raise _failure(stage, pending, Path(jobs[0].paths.stdout))
                if pending:
                    warn(f"Jobs ended with {len(pending):,} {stage.name} task(s) unfinished. They are submitted again.")
        except (KeyboardInterrupt, GeneratorExit):
            _cancel(name)
            raise

    def _submit(self, stage: JobStage, tasks: list[int], name: str) -> list[Any]:
        import submitit

        count = min(self.jobs, MAX_ARRAY_SIZE, math.ceil(len(tasks) / self.workers))
        folder, options = stage.folder / _JOBS_FOLDER, self._sbatch_options()
        folder.mkdir(exist_ok=True)
        # Pickle the stage once for all the jobs, because it holds the tokenizer and the listings. Only the user can
        # read the file, because the stage may hold an access `token`.
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".stage", delete=False) as file:
            submitit.core.utils.cloudpickle_dump(stage, file.name)
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(
            job_name=name,
            cpus_per_task=options.pop("cpus-per-task", self.workers),
            array_parallelism=count,
            stderr_to_stdout=True,
            signal_delay_s=0,  # there is nothing to save before the time is up
            use_srun=False,
            wckey=None,  # submitit would ask for a key of its own, which clusters that enforce wckeys refuse
            additional_parameters=options,
        )
        # Pass on Slurm's configuration and the site's defaults. Leave out a default for which we give an option,
        # because sbatch would let the variable overrule the option.
        kept = [
            "SLURM_CONF",
            "SLURM_CONF_SERVER",
            "SLURM_CLUSTERS",
            *(f"SBATCH_{key.upper()}" for key in _SITE_DEFAULTS if key not in options),
        ]
        configuration = {key: os.environ[key] for key in kept if key in os.environ}
        try:
            with submitit.helpers.clean_env():  # we may be running in a job ourselves, whose variables would leak
                os.environ.update(configuration)
                return executor.submit_array([_Job(file.name, tasks[n::count], self.workers) for n in range(count)])
        except submitit.core.utils.FailedJobError as error:
            raise BuildError(f"sbatch refused the jobs: {str(error).strip()}. Check the --slurm options.") from None

    def _sbatch_options(self) -> dict[str, Any]:
        options = [self.options] if isinstance(self.options, str) else self.options
        pairs = options.items() if isinstance(options, Mapping) else map(_split_option, options)
        named = {"partition": self.partition, "account": self.account, "time": self.time, "mem": self.memory}
        given = {**named, **{key.lstrip("-").replace("_", "-"): value for key, value in pairs}}
        return {key: value for key, value in given.items() if value is not None and value is not False}


def queued_jobs(work: Path) -> list[str]:
    """The names of this folder's waiting or running jobs. Slurm is asked only if jobs were ever submitted here."""
    if not ((work / _JOBS_FOLDER).exists() and shutil.which("squeue")):
        return []
    return [name for name in _queue() if name.endswith(f"-{_name_suffix(work)}")]


def cancel_jobs(work: Path) -> None:
    """Cancel the jobs that a dead command left running for this folder, and wait until they have left the queue."""
    started = time.monotonic()
    while names := queued_jobs(work):
        if time.monotonic() - started > CANCEL_SECONDS:
            raise BuildError(f"The jobs {names[0]} were cancelled, but do not end. Run again once they have gone.")
        for name in names:
            _cancel(name)
        _pause(started)


def _name_suffix(work: Path) -> str:
    """The suffix that the names of all jobs for this work folder share."""
    return digest(str(work.resolve()))[:10]


def _split_option(text: str) -> tuple[str, str | bool]:
    key, equals, value = text.partition("=")
    return key, value if equals else True


@dataclass(frozen=True)
class _Job:
    stage_file: str
    tasks: list[int]
    workers: int

    def __call__(self) -> CorporaError | None:
        """Run the tasks. An error that a retry cannot cure is returned; any other is raised, so the job is retried."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores SIGTERM, which would delay scancel
        stage: JobStage = pickle.loads(Path(self.stage_file).read_bytes())
        tasks = [task for task in self.tasks if not stage.is_done(task)]
        try:
            for task in LocalExecutor(self.workers).run(stage, tasks) if tasks else ():
                print(f"{stage.name} task {task} is done", flush=True)
        except (NetworkError, WorkerKilled):
            raise
        except CorporaError as error:
            print(error, flush=True)
            return error
        return None


def _follow(stage: JobStage, pending: list[int], name: str, jobs: list[Any]) -> Generator[int, None, list[int]]:
    """Yield tasks as they end, until the queue holds no job called `name`. Returns the unfinished tasks."""
    started, reported = time.monotonic(), set(_ORDINARY_REASONS)
    while True:
        reasons = _queue().get(name)
        for reason in sorted((reasons or set()) - reported):  # some, such as PartitionTimeLimit, never go away
            warn(f"The jobs {name} wait in the queue. Slurm gives the reason {reason}. Ctrl-C cancels them.")
            reported.add(reason)
        ended = set(filter(stage.is_done, pending))
        yield from sorted(ended)
        pending = [task for task in pending if task not in ended]
        for job in (job for job in jobs if job.paths.result_pickle.exists()):
            try:
                result = job.result()
            except RuntimeError:  # submitit raises this for a failed job, whose tasks are submitted again
                continue
            if isinstance(result, CorporaError):
                _cancel(name)
                result.args = (f"{result} The job's log is {job.paths.stdout}.",)
                raise result
        if reasons is None:
            return pending
        _pause(started)


def _pause(started: float) -> None:
    """Sleep before the next poll. The pause grows with the wait, to spare the controller that all users share."""
    time.sleep(min(0.5 + (time.monotonic() - started) / 20, 30))


def _queue() -> dict[str, set[str]]:
    """The names of this user's jobs that wait or run, each with the reasons of those that wait."""
    for wait in (1, 5, 30, 0):  # a busy controller times out now and then
        done = _call("squeue", "--me", "--all", "--noheader", "--format=%T|%r|%j")
        if not done.returncode:
            queue: dict[str, set[str]] = {}
            for state, reason, name in re.findall(r"(.*?)\|(.*)\|(.*)", done.stdout):
                queue.setdefault(name, set()).update([reason] if state == "PENDING" else [])
            return queue
        time.sleep(wait)
    raise BuildError(
        f"squeue keeps failing: {done.stderr.strip()}. The jobs go on; run the same command to follow them."
    )


def _cancel(name: str) -> None:
    _call("scancel", f"--name={name}")


def _call(*command: str) -> "subprocess.CompletedProcess[str]":
    """Run a Slurm command without the user's defaults, such as SQUEUE_PARTITION, which would hide our jobs."""
    variables = {key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SCANCEL_"))}
    return subprocess.run(command, capture_output=True, text=True, errors="replace", env=variables)


def _failure(stage: JobStage, pending: list[int], log: Path) -> BuildError:
    lines = log.read_text(errors="replace").splitlines() if log.exists() else ["(the job never started)"]
    ending = "".join(f"\n  {line}" for line in [line for line in lines if not re.match(r"\s|Traceback", line)][-6:])
    return BuildError(
        f"{len(pending):,} {stage.name} task(s) are unfinished after {TRIES} tries. The log {log} ends:{ending}\n"
        "Put that right, perhaps with more --slurm-time or --slurm-memory, and run again: finished work is kept."
    )
