"""Real processes and real faults. `CHAOS_ROUNDS=200 pytest tests/builds/test_chaos.py` is the long sweep."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from kit.builds import documents_of, files_of
from kit.command import BIN, corpora
from kit.inputs import flat, write_jsonl, write_texts
from kit.mirrors import write_mirror
from kit.server import serve

from corpora.core.errors import BuildError
from corpora.token_files.manifest import read_manifest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")

# The command, with an executor that starts every task twice, side by side.
TWICE = """
from corpora.jobs.executors import LocalExecutor
from corpora.cli.main import main

def twice(self, stage, tasks, once=LocalExecutor.run):
    seen = set()
    for task in once(LocalExecutor(2), stage, [task for task in tasks for _ in range(2)]):
        if task not in seen:
            seen.add(task)
            yield task

LocalExecutor.run = twice
main()
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, gpt2):
    """A mirror on a server, whose 16 files are a task each, and an undisturbed build of it."""
    root = tmp_path_factory.mktemp("chaos")
    write_mirror(root, [f"2023-06/{n:04d}/en_{bucket}" for n in range(8) for bucket in ("head", "middle")], size=150)
    gpt2.save_pretrained(root / "gpt2")
    with serve(root) as server:
        arguments = ["build", "redpajama_v2", "--data-dir", server.url, "--tokenizer", root / "gpt2"]
        arguments += ["--snapshots", "2023-06", "--languages", "en", "--partition", "head_middle", "--num-shards", 8]
        arguments += ["--shard-size", 20_000]
        corpora(*arguments, "--out", root / "whole", "--workers", 1)
        whole = files_of(root / "whole")
        yield SimpleNamespace(
            root=root, server=server, arguments=list(map(str, arguments)), whole=whole, num_moments=100
        )


class Run:
    """One `corpora build`, in a session of its own, so that every process that it starts can be found."""

    def __init__(self, site, out, rng, *, program=(BIN / "corpora",), **options):
        self.out, self.rng, self.num_moments = out, rng, site.num_moments
        command = [*program, *site.arguments, "--out", out, "--workers", str(rng.choice([2, 3]))]
        self.process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True, **options
        )

    def members(self):
        found = []
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                state, _, _, session = path.read_text().rpartition(")")[2].split()[:4]
                found += [int(path.parent.name)] if int(session) == self.process.pid and state != "Z" else []
        return found

    def until_a_random_moment(self):
        """Progress is counted in files, not seconds, so the moments cover both stages on any machine."""
        wanted, seen = self.rng.randrange(1, self.num_moments), set()
        while self.process.poll() is None and len(seen) < wanted:
            seen.update(name for _, _, names in os.walk(self.out) for name in names if not name.endswith("tmp"))
            time.sleep(0.001)
        time.sleep(self.rng.uniform(0, 0.005))

    def end(self, *messages, killed=False):
        """It ends by itself, in one of `messages` or in a finished build, and leaves no process behind."""
        _, errors = self.process.communicate(timeout=300)  # a worker that lived on would hold the pipe open
        deadline = time.monotonic() + 30
        while self.members() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not self.members()
        assert "Traceback" not in errors, errors
        assert killed or not self.process.returncode or any(message in errors for message in messages), errors
        return errors


def kill_the_parent(start, out):
    run = start()
    run.until_a_random_moment()
    run.process.kill()
    run.end(killed=True)


def kill_a_worker(start, out):
    run = start()
    run.until_a_random_moment()
    while run.process.poll() is None and not (workers := sorted(set(run.members()) - {run.process.pid})):
        pass
    if run.process.poll() is None:
        with suppress(ProcessLookupError):
            os.kill(run.rng.choice(workers), signal.SIGKILL)
    run.end("A worker process was killed")


def press_ctrl_c(start, out):
    run = start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    run.until_a_random_moment()
    with suppress(ProcessLookupError):
        os.killpg(run.process.pid, signal.SIGINT)
    run.process.wait(300)
    run.end("Interrupted", killed=(out / "manifest.json").exists())


def fill_the_disk(start, out):
    """On a real, tiny file system where one can be mounted, and else through the limit on a file's size."""
    size = random.Random(out.parent.name).randrange(12_000, 700_000)
    if subprocess.run("unshare -rm mount -t tmpfs tmpfs .", shell=True, capture_output=True).returncode:
        run = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size // 20, size // 20)))
        return run.end("File too large")
    out.mkdir()
    script = f'mount -t tmpfs -o size={size} tmpfs "$0"; "$@"; status=$?; cp -a "$0" "$0.copy"; exit $status'
    start(program=["unshare", "-rm", "sh", "-c", script, out, BIN / "corpora"]).end("No space left")
    out.rmdir()
    return out.with_suffix(".copy").rename(out)


def cut_a_finished_shard(start, out):
    run = start()
    run.end()
    path = run.rng.choice(sorted(out.rglob("shard-*")))
    os.truncate(path, run.rng.randrange(path.stat().st_size))


def run_each_task_twice(start, out):
    start(program=[sys.executable, "-c", TWICE]).end()


def drop_connections(start, out, server):
    rng = random.Random(out.parent.name)
    server.fault = lambda name: rng.choice([None, "drop", "drop", 503])
    try:
        start(env={**os.environ, "CORPORA_HTTP_RETRIES": str(rng.choice([1, 8]))}).end("gave up")
    finally:
        server.fault = lambda name: None


FAULTS = [
    kill_the_parent,
    kill_a_worker,
    press_ctrl_c,
    fill_the_disk,
    cut_a_finished_shard,
    run_each_task_twice,
    drop_connections,
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHAOS_ROUNDS", len(FAULTS)))))
def test_after_any_fault_a_rerun_gives_the_same_files(site, tmp_path, seed):
    rng, out, fault = random.Random(seed), tmp_path / "out", FAULTS[seed % len(FAULTS)]
    extra = [site.server] if fault is drop_connections else []
    fault(lambda **options: Run(site, out, rng, **options), out, *extra)

    if fault is not cut_a_finished_shard:
        with suppress(BuildError):  # what opens as finished is whole
            read_manifest(out)
            assert files_of(out).items() >= site.whole.items()
    corpora(*site.arguments, "--out", out, "--workers", rng.choice([1, 2]))
    assert files_of(out) == site.whole


# The command, with a task for each file and for each piece of 16 kB, so that small inputs make many tasks.
SMALL_TASKS = """
from corpora.builds import planning as plan
from corpora.io import cutting
from corpora.sources import data_files
from corpora.cli.main import main

plan.MIN_TASK_BYTES, data_files.UNIT_BYTES, cutting.PIECE_BYTES = 1, 0, 16_000
main()
"""
PLACES = ["local files", "remote files", "local mirror", "remote mirror"]
OLD_WORD, NEW_WORD = " cat", " dog"


def write_inputs(folder, word, is_mirror):
    """Files that spell one word. Those of either word have the same sizes, unless they are compressed."""
    if is_mirror:
        rows = [{"text": word * 40, "timestamp": "2019-04-25T12:57:54Z", "url": "a"}] * 100
        return [write_jsonl(folder / f"en/c4-train.{n:05}-of-01024.json.gz", rows) for n in range(12)]
    return [write_texts(folder / f"{n}.jsonl", [word * 40] * (80 if n else 800)) for n in range(6)]


def replace_input(path, new, rng, *, is_local):
    """By a rename, or in place, which a reader may catch halfway. A local file may also keep its old time."""
    before = path.stat()
    if is_local and rng.random() < 0.5:
        with open(path, "r+b") as file:
            file.write(new.read_bytes())
            file.truncate()
    else:
        new.replace(path)
    if is_local and rng.random() < 0.5:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHAOS_ROUNDS", len(PLACES)))))
def test_a_build_whose_inputs_are_replaced_holds_one_version_or_names_the_file(site, gpt2, tmp_path, seed):
    """All inputs are replaced while the build is paused, killed or running on. Then the command is run again."""
    rng, out, (where, kind) = random.Random(seed), tmp_path / "out", PLACES[seed % len(PLACES)].split()
    old, new = (write_inputs(tmp_path / word.strip(), word, kind == "mirror") for word in (OLD_WORD, NEW_WORD))
    old_id, new_id = gpt2(OLD_WORD + NEW_WORD).input_ids

    def words_or_error(run):
        errors = run.end(*(path.name for path in old))
        if run.process.returncode:
            assert "changed" in errors or "other " in errors, errors
            return None
        documents = documents_of(out)
        assert len(documents) == 1200
        return set(flat(documents)) - {gpt2.eos_token_id}

    with serve(tmp_path / "cat") as server:
        root = server.url if where == "remote" else tmp_path / "cat"
        sources = ["c4", "--data-dir", root, "--num-shards", 12]
        sources = sources if kind == "mirror" else [f"{root}/{path.name}" for path in old]
        arguments = ["build", *sources, "--tokenizer", site.root / "gpt2", "--shard-size", 10_000]
        inputs = SimpleNamespace(arguments=list(map(str, arguments)), num_moments=50)

        def start():
            return Run(inputs, out, rng, program=[sys.executable, "-c", SMALL_TASKS])

        run, meanwhile = start(), rng.choice([signal.SIGSTOP, signal.SIGKILL, signal.SIGCONT])
        run.until_a_random_moment()
        with suppress(ProcessLookupError, ChildProcessError):
            os.killpg(run.process.pid, meanwhile)
            if meanwhile == signal.SIGSTOP:  # Wait for it, or a worker that is being forked could miss the SIGCONT.
                os.waitid(os.P_PID, run.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        for path, replacement in rng.sample(list(zip(old, new, strict=True)), len(old)):
            replace_input(path, replacement, rng, is_local=where == "local")
        with suppress(ProcessLookupError):
            os.killpg(run.process.pid, signal.SIGCONT)
        if meanwhile == signal.SIGKILL:
            run.end(killed=True)
        else:
            assert words_or_error(run) in (None, {old_id}, {new_id})
        assert words_or_error(start()) in (None, {new_id})
