"""Builds on a real Slurm. They run only under `.ci/with-slurm`, which starts one."""

import os
import signal
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest
from kit.builds import files_of
from kit.command import BIN, corpora
from kit.mirrors import path_of, write_mirror
from kit.server import FileHandler, serve

from corpora import BuildError, Map, OptionError, build
from corpora.jobs import slurm

on_slurm = pytest.mark.skipif("CORPORA_TEST_SLURM" not in os.environ, reason="needs .ci/with-slurm")
slow = pytest.mark.skipif("SLURM_TIMEOUT" not in os.environ, reason="waits for Slurm's least time limit, a minute")
SLURM = ["--executor", "slurm", "--slurm-jobs", 2, "--slurm-time", 10]


class ReadsOnly(FileHandler):
    """Records and faults apply only to reads, and not to the requests for one byte that ask for a file's version."""

    def do_GET(self):
        if self.headers.get("Range") == "bytes=0-0":
            self.server = SimpleNamespace(**{**vars(self.server), "requests": [], "fault": lambda name: None})
        super().do_GET()


@pytest.fixture
def site(tmp_path, gpt2):
    """A mirror whose server holds back the later shards until `gate` is set, so that jobs can be caught midway."""
    write_mirror(tmp_path, [f"2023-06/{n:04d}/en_{bucket}" for n in range(4) for bucket in ("head", "middle")])
    gpt2.save_pretrained(tmp_path / "gpt2")
    gate = threading.Event()
    with serve(tmp_path, handler=ReadsOnly) as server:
        server.fault = lambda name: None if "/0002/" not in name or gate.wait(300) else 500
        arguments = ["build", "redpajama_v2", "--data-dir", server.url, "--tokenizer", tmp_path / "gpt2"]
        arguments += ["--snapshots", "2023-06", "--languages", "en", "--partition", "head_middle", "--num-shards", 4]
        yield SimpleNamespace(server=server, gate=gate, arguments=[*arguments, "--shard-size", 4000])
        gate.set()


def start(site, *more):
    """Start a build, and return it once both of its jobs wait at the gate."""
    process = subprocess.Popen(
        [BIN / "corpora", *map(str, [*site.arguments, *more])], stderr=subprocess.PIPE, text=True
    )
    deadline = time.monotonic() + 200
    while len([name for name, _ in site.server.requests if "/0002/" in name]) < 2:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return process


def queue():
    return subprocess.check_output(["squeue", "--noheader", "--array", "--format=%i"], text=True).split()


def local_files(site, out):
    corpora(*site.arguments, "--out", out)
    return files_of(out)


@on_slurm
@pytest.mark.parametrize("ending", ["cancelled", pytest.param("timed out", marks=slow)])
def test_a_job_that_is_ended_is_retried_and_the_bytes_are_a_local_builds(site, tmp_path, ending):
    options = ["--slurm-partition", "main", "--slurm-memory", "1G", "--slurm-option", "comment=two words"]
    process = start(site, "--out", tmp_path / "out", *SLURM, *options, "--slurm-option", "cpus-per-task=2")
    details = subprocess.check_output(["squeue", "--noheader", "--format=%P %m %l %C %k"], text=True)
    assert details.splitlines() == ["main 1G 10:00 2 two words"] * 2
    victim = queue()[0]
    shorten = ["scontrol", "update", f"JobId={victim}", "TimeLimit=1"]
    subprocess.run(["scancel", victim] if ending == "cancelled" else shorten, check=True)
    while victim in queue():
        time.sleep(0.1)
    assert ("TIMEOUT" in subprocess.getoutput("squeue --states=all --format=%T")) == (ending == "timed out")
    site.gate.set()
    assert "submitted again" in process.communicate(timeout=300)[1]
    assert files_of(tmp_path / "out") == local_files(site, tmp_path / "local")


@on_slurm
def test_a_second_command_picks_up_the_jobs_of_one_that_died(site, tmp_path):
    first = start(site, "--out", tmp_path / "out", *SLURM)
    first.kill()
    first.communicate()
    jobs = queue()
    second = start(site, "--out", tmp_path / "out", *SLURM, "--workers", 2)
    assert any("Picking up" in line for line in iter(second.stderr.readline, ""))
    assert queue() == jobs
    site.gate.set()
    second.communicate(timeout=300)
    names = [name for name, _ in site.server.requests if name.startswith("documents")]
    assert len(names) == len(set(names)) == 8
    assert files_of(tmp_path / "out") == local_files(site, tmp_path / "local")


@on_slurm
def test_overwriting_cancels_the_jobs_of_a_command_that_died(site, tmp_path):
    first = start(site, "--out", tmp_path / "out", *SLURM)
    first.kill()
    first.communicate()
    assert queue()
    corpora("build", "redpajama_v2:demo", "--tokenizer", tmp_path / "gpt2", "--out", tmp_path / "out", "--overwrite")
    assert not queue()


@on_slurm
def test_jobs_that_cannot_start_say_why_and_ctrl_c_cancels_them(site, tmp_path):
    arguments = [*site.arguments, "--out", tmp_path / "out", *SLURM, "--slurm-option", "hold", "--slurm-account", "a"]
    defaults = {
        "SBATCH_ACCOUNT": "b",
        "SBATCH_PARTITION": "main",
        "SQUEUE_STATES": "running",
        "SCANCEL_STATE": "running",
    }
    with subprocess.Popen(
        [BIN / "corpora", *map(str, arguments)],
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, **defaults},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert any("the reason JobHeld" in line for line in iter(process.stderr.readline, ""))
            assert subprocess.getoutput("squeue --noheader --format=%a") == "a"
            [stage] = (tmp_path / "out").rglob("*.stage")
            assert stage.stat().st_mode & 0o077 == 0
            assert all(path.stat().st_size < 10_000 for path in stage.parent.glob("*.pkl"))
        finally:
            process.send_signal(signal.SIGINT)
        assert "Interrupted" in process.stderr.read()
    assert not queue()


@on_slurm
def test_a_sites_defaults_reach_sbatch_and_odd_folders_work_or_are_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "none")
    options = {"sources": "redpajama_v2:demo", "tokenizer": None, "executor": "slurm"}
    with pytest.raises(BuildError, match="(?s)sbatch refused.*partition"):
        build(out=tmp_path / "out", **options)
    with pytest.raises(OptionError, match="for a pattern"):
        build(out=tmp_path / "100%j", **options)
    settings = {"partition": "main", "options": "comment=one"}
    assert build(out=tmp_path / "my café", validation=0.2, slurm=settings, **options).documents_written


@on_slurm
def test_failures_are_reported_with_their_log_and_a_local_run_finishes_the_build(site, tmp_path):
    site.server.fault = lambda name: 403 if "0003/en_head" in name else None
    errors = corpora(*site.arguments, "--out", tmp_path / "out", *SLURM, ok=False).stderr
    assert "1 read task(s) are unfinished after 3 tries. The log " in errors
    assert "HTTP 403" in errors
    site.server.fault = lambda name: None
    assert local_files(site, tmp_path / "out") == local_files(site, tmp_path / "local")


@on_slurm
def test_bad_input_and_bad_options_are_not_retried(site, tmp_path):
    site.gate.set()
    refused = corpora(*site.arguments, "--out", tmp_path / "out", *SLURM, "--slurm-partition", "none", ok=False)
    assert "sbatch refused" in refused.stderr
    path_of(tmp_path, "documents").write_bytes(b"<html>")
    errors = corpora(*site.arguments, "--out", tmp_path / "out", *SLURM, ok=False).stderr
    assert "en_middle.json.gz is cut" in errors
    assert "submitted again" not in errors


@on_slurm
def test_dedup_gives_the_same_drop_list_on_both_executors(tmp_path):
    for name, executor in [("local", []), ("slurm", SLURM)]:
        corpora("redpajama", "dedup", "--name", "demo", "--similarity", 0.7, "--out", tmp_path / name, *executor)
    assert files_of(tmp_path / "slurm") == files_of(tmp_path / "local")


@pytest.mark.parametrize("options", [{}, {"wckey": "mine"}])
def test_sbatch_finds_a_configless_cluster_and_gets_only_the_users_wckey(tmp_path, monkeypatch, options):
    stand_ins = {
        "squeue": "",
        "srun": "",
        "sbatch": f'{{ echo "$SLURM_CONF_SERVER"; grep wckey "$1"; }} >{tmp_path}/seen; exit 1',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("SLURM_CONF_SERVER", "controller:6817")
    with pytest.raises(BuildError, match="sbatch refused"):
        build("redpajama_v2:demo", tmp_path / "out", tokenizer=None, executor="slurm", slurm={"options": options})
    assert (tmp_path / "seen").read_text().splitlines() == ["controller:6817", *["#SBATCH --wckey=mine"] * len(options)]


def test_without_slurm_the_message_says_so(tmp_path):
    done = corpora("build", "redpajama_v2:demo", "--out", tmp_path, *SLURM, ok=False, env={**os.environ, "PATH": ""})
    assert "not on the PATH" in done.stderr


def test_jobs_that_outlast_their_cancelling_are_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "queued_jobs", lambda work: ["stuck"])
    monkeypatch.setattr(slurm, "_cancel", lambda name: None)
    monkeypatch.setattr(slurm, "CANCEL_SECONDS", 0.1)
    with pytest.raises(BuildError, match="stuck were cancelled, but do not end"):
        slurm.cancel_jobs(tmp_path)


@on_slurm
def test_a_lambda_and_a_blocklist_run_in_the_jobs(tmp_path):
    rows = write_mirror(tmp_path / "mirror")
    (tmp_path / "blocked.txt").write_text(rows[0]["meta"]["source_domain"])
    ending = "!"
    steps = [f"block_domains:{tmp_path}/blocked.txt", Map(lambda row: {"text": row["text"] + ending})]
    options = {"data_dir": tmp_path / "mirror", "partition": "head_middle", "tokenizer": None, "steps": steps}
    here = build("redpajama_v2", tmp_path / "here", workers=1, **options)
    build("redpajama_v2", tmp_path / "there", executor="slurm", slurm={"jobs": 1, "time": 10}, **options)
    assert here.documents_dropped["blocked domain"]
    assert files_of(tmp_path / "there") == files_of(tmp_path / "here")
