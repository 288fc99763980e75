"""Checking a finished cache entry: hosts that give no answer, and answers that processes share."""

import errno
import socket
import subprocess
import sys
import threading

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from kit.hub import fake_hub

from corpora.core.errors import Unreachable
from corpora.io import retries, shared_answers
from corpora.io.patterns import resolve_files
from corpora.io.storage import Storage


@pytest.fixture
def bucket(monkeypatch):
    """A file system that calls `before(method)` at each request."""

    class Bucket(MemoryFileSystem):
        protocol, cachable, store, pseudo_dirs = "bucket", False, {}, [""]
        before = staticmethod(lambda method: None)

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("bucket://"))

        def info(self, path, **options):
            self.before("info")
            return super().info(path, **options)

        def ls(self, path, **options):
            self.before("ls")
            return super().ls(path, **options)

    fsspec.register_implementation("bucket", Bucket, clobber=True)
    monkeypatch.setattr(retries, "QUICK_CHECK_SECONDS", 0.3)
    Bucket().pipe("data/a.txt", b"a")
    return Bucket


@pytest.mark.parametrize("pattern", ["bucket://data", "bucket://data/*.txt", "zip://*.txt::bucket://data/a.zip"])
def test_a_silent_bucket_is_given_up(bucket, pattern):
    released = threading.Event()
    bucket.before = staticmethod(lambda method: released.wait(10))
    with retries.quick_check(), pytest.raises(Unreachable, match="Timeout"):
        resolve_files(Storage(), pattern)
    released.set()


def test_a_long_listing_is_waited_for(bucket):
    bucket.before = staticmethod(lambda method: method == "ls" and threading.Event().wait(0.5))
    with retries.quick_check():
        assert [file.name for file in Storage().listdir("bucket://data")] == ["a.txt"]


@pytest.mark.parametrize("error", [socket.gaierror(-2, "unknown name"), OSError(errno.ENETUNREACH, "no network")])
def test_a_machine_without_a_network_cannot_reach_the_host(bucket, error):
    def fail(method):
        raise error

    bucket.before = staticmethod(fail)
    with retries.quick_check(), pytest.raises(Unreachable):
        resolve_files(Storage(), "bucket://data")


def test_an_earlier_process_does_not_take_the_answer_of_a_sibling_that_started_later():
    code = (
        "from corpora.io import hub, shared_answers; shared_answers.TOGETHER_SECONDS = 0.05\n"
        "print(flush=True); input(); print(hub.resolve(hub.HubRepo('team/web')))"
    )
    with fake_hub() as hub:
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": hub.anonymous_env}
        hub.seed("team/web", {"a.txt": b"old"})
        earlier = subprocess.Popen([sys.executable, "-c", code], **options)
        earlier.stdout.readline()
        threading.Event().wait(0.1)
        subprocess.Popen([sys.executable, "-c", code], **options).communicate("\n")
        commit = hub.seed("team/web", {"a.txt": b"new"})
        assert earlier.communicate("\n")[0].strip() == commit


@pytest.mark.parametrize("record", ["[1]", '{"answer": "old"}', '{"time": "", "start": 1, "answer": 1, "failure": 1}'])
def test_a_record_of_another_shape_counts_as_absent(tmp_path, monkeypatch, record):
    (tmp_path / "record.json").write_text(record)
    monkeypatch.setattr(shared_answers, "_path", lambda question: tmp_path / "record.json")
    assert shared_answers.current("question", lambda: "new") == "new"


@pytest.mark.parametrize("is_nested", [True, False])
def test_storage_options_may_name_another_hub(is_nested):
    with fake_hub() as other, fake_hub() as usual:
        usual.seed("team/web", {"a.txt": b"usual"})
        options = {"endpoint": other.url}
        stamps = set()
        for content in (b"other", b"newer"):
            other.seed("team/web", {"a.txt": content})
            storage = Storage(options={"hf": options} if is_nested else options)
            (file,) = storage.stamped(resolve_files(storage, "hf://datasets/team/web/*.txt"))
            assert storage.read(file.url) == content
            stamps.add(file.stamp)
        assert len(stamps) == 2
        assert not usual.requests
