import random
from types import SimpleNamespace

import pytest
from kit.mirrors import load, write_mirror
from kit.server import FileHandler, serve

from corpora import CorporaError, DataError, NetworkError, OptionError
from corpora.core.errors import InputChanged
from corpora.io import retries
from corpora.io.storage import Storage

CONTENT = random.Random(0).randbytes(700_000)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    return tmp_path


def in_turn(*faults):
    remaining = iter(faults)
    return lambda name: next(remaining, None)


def fetch(server):
    with Storage().open(f"{server.url}/file") as file:
        return file.read()


@pytest.mark.parametrize("ranges", [True, False])
def test_failures_are_retried_from_the_same_offset(root, ranges, monkeypatch):
    monkeypatch.setenv("CORPORA_HTTP_TIMEOUT", "1")
    with serve(root, fault=in_turn(500, "drop", 503, "stall", 429, "drop"), ranges=ranges) as server:
        assert fetch(server) == CONTENT
    assert [headers.get("Range") for _, headers in server.requests[1:4]] == [None, "bytes=350000-", "bytes=350000-"]


def test_progress_renews_the_patience(root, monkeypatch):
    monkeypatch.setenv("CORPORA_HTTP_RETRIES", "1")
    with serve(root, fault=in_turn(*["drop"] * 12)) as server:
        assert fetch(server) == CONTENT


def test_retry_after_is_honoured(root, monkeypatch):
    waits = []
    with serve(root, fault=in_turn((429, {"Retry-After": "7"}), (429, {"Retry-After": "soon"}))) as server:
        monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits)))
        assert fetch(server) == CONTENT
    assert waits[0] == 7
    assert waits[1] < 1


@pytest.mark.parametrize(("status", "error"), [(401, NetworkError), (403, NetworkError), (404, DataError)])
def test_a_refusal_is_not_retried(root, status, error):
    with serve(root, fault=lambda name: status) as server, pytest.raises(error, match="/file"):
        fetch(server)
    assert len(server.requests) == 1


def test_a_file_that_changes_midway_is_refused(root):
    def fault(name):
        if len(server.requests) > 1:
            (root / "file").write_bytes(CONTENT + b"more")
        return "drop"

    with serve(root, fault=fault) as server, pytest.raises(InputChanged, match="/file changed"):
        fetch(server)


@pytest.mark.parametrize("ranges", [True, False])
def test_seeking(root, ranges):
    with serve(root, ranges=ranges) as server, Storage().open(f"{server.url}/file", 5) as file:
        assert file.read(3) == CONTENT[5:8]
        file.seek(-8, 2)
        assert file.read() == CONTENT[-8:]


def test_exhausted_retries_are_never_skipped_and_show_no_password(tmp_path, monkeypatch):
    monkeypatch.setenv("CORPORA_HTTP_RETRIES", "2")
    write_mirror(tmp_path)
    with serve(tmp_path, fault=lambda name: 500 if "signals.json" in name else None) as server:
        with pytest.raises(NetworkError, match="signals.json.gz.*3 tries.*HTTP 500") as raised:
            load(server.url.replace("//", "//user:secret@"), num_shards=1, on_error="skip")
        assert "secret" not in str(raised.value)


def test_a_setting_that_is_no_number_is_named(root, monkeypatch):
    monkeypatch.setenv("CORPORA_HTTP_TIMEOUT", "1m")
    with serve(root) as server, pytest.raises(OptionError, match="CORPORA_HTTP_TIMEOUT is '1m'"):
        fetch(server)


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_broken_archive_is_named(root, kind):
    with pytest.raises(CorporaError, match="/file"):
        Storage().read(f"{kind}://member::{root}/file")


def test_seeks_share_a_connection(root):
    content, ports = random.Random(1).randbytes(8_000_000), set()
    (root / "file").write_bytes(content)

    class KeepingAlive(FileHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            ports.add(self.client_address[1])
            super().do_GET()

    with serve(root, handler=KeepingAlive) as server, Storage().open(f"{server.url}/file") as file:
        for start in range(7_000_000, 0, -700_000):
            file.seek(start)
            assert file.read(size := start // 10) == content[start : start + size]
    assert len(ports) <= 3
