"""A run reads one version of each file, or stops and names the file."""

import gzip
import io
import os
import pickle
import random
import socket
import threading
import time
import zipfile

import fsspec
import pytest
from kit.server import FileHandler, serve

from corpora.core.errors import InputChanged, NetworkError, Unreachable
from corpora.io import retries
from corpora.io.locations import File
from corpora.io.patterns import resolve_files
from corpora.io.storage import Storage

OLD, NEW = (random.Random(seed).randbytes(900_000) for seed in (0, 1))


def stamp(url, storage=None):
    return (storage or Storage()).stamped([File("file", url)])[0].stamp


@pytest.fixture(params=["local", "etag", "no validator", "no ranges", "memory", "zip"])
def place(request, tmp_path):
    """The address of a file, and a function that writes it."""
    path = tmp_path / "file"

    def write(content):
        if request.param == "memory":
            return fsspec.filesystem("memory").pipe_file(str(path), content)
        if request.param == "zip":
            with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
                archive.writestr("member", content)
            content = packed.getvalue()
        (tmp_path / "next").write_bytes(content)
        return os.replace(tmp_path / "next", path)

    write(OLD)
    with serve(tmp_path, etags=request.param != "no validator", ranges=request.param != "no ranges") as server:
        urls = {"local": str(path), "memory": f"memory://{path}", "zip": f"zip://member::{path}"}
        yield urls.get(request.param, f"{server.url}/file"), write


def test_a_stamp_changes_with_the_file_and_only_then(place):
    url, write = place
    first = stamp(url)
    assert first
    assert stamp(url) == first
    write(NEW)
    assert stamp(url) != first
    assert stamp(url.replace("member", "other") if "::" in url else f"{url}.missing") is None


@pytest.mark.parametrize("start", [0, 500_000])
def test_a_worker_refuses_a_file_that_was_replaced_after_it_was_stamped(place, start):
    (url, write), storage = place, Storage()
    stamp(url, storage)
    with pickle.loads(pickle.dumps(storage)).open(url, start) as file:
        assert file.read() == OLD[start:]
    write(NEW)
    with pytest.raises(InputChanged, match="/file"), pickle.loads(pickle.dumps(storage)).open(url, start) as file:
        file.read()


def test_random_seeks_give_one_version_or_an_error(place):
    url, write = place
    for seed in range(4):
        draw = random.Random(seed)
        write(OLD)
        with Storage().open(url) as file:
            for step in range(12):
                if step == 3 * seed:
                    write(NEW)
                start, size = draw.randrange(len(OLD)), draw.choice([1, 5000, 400_000])
                try:
                    file.seek(start)
                    assert file.read(size) == OLD[start : start + size]
                except InputChanged:
                    assert step >= 3 * seed
                    break
                except AssertionError:  # nothing had been read of the old version
                    assert seed == 0
                    file.seek(0)
                    assert file.read() == NEW
                    break


@pytest.mark.parametrize("etags", [True, False])
@pytest.mark.parametrize("replacement", [NEW, None], ids=["replaced", "deleted"])
def test_a_retry_is_never_spliced(tmp_path, etags, replacement):
    (tmp_path / "file").write_bytes(OLD)

    def fault(name):
        if len(server.requests) == 1:
            return "drop"
        return (tmp_path / "file").write_bytes(replacement) and None if replacement else 404

    with serve(tmp_path, fault=fault, etags=etags) as server, pytest.raises(InputChanged, match="/file"):
        Storage().read(f"{server.url}/file")


def test_a_server_without_validators_may_drop_every_connection(tmp_path):
    (tmp_path / "file").write_bytes(OLD)
    with serve(tmp_path, fault=lambda name: "drop" if len(server.requests) % 5 else None, etags=False) as server:
        assert Storage().read(f"{server.url}/file") == OLD


def test_a_local_file_that_is_rewritten_in_place_is_refused(tmp_path):
    (path := tmp_path / "file").write_bytes(OLD)
    os.utime(path, (1, 1))
    with Storage().open(str(path)) as file:
        file.read(10)
        path.write_bytes(NEW)
        with pytest.raises(InputChanged):
            file.read(500_000)


class Unmeasured(FileHandler):
    """Tells the length only in reply to a range of one byte. `server.fault` gives the bytes to send."""

    def do_GET(self):
        if self.headers["Range"] == "bytes=0-0":
            return self.answer(206, {"Content-Range": f"bytes 0-0/{len(OLD)}", "ETag": '"1"'}, OLD[:1])
        self.send_response(200)
        self.send_header("ETag", '"1"')
        self.end_headers()
        return self.wfile.write(OLD[: self.server.fault("")])


def test_a_reply_that_stops_short_of_the_known_size_is_continued():
    sizes = iter([1000, 70_000])
    with serve(None, fault=lambda name: next(sizes, None), handler=Unmeasured) as server:
        stamp(url := f"{server.url}/file", storage := Storage())
        assert storage.read(url) == OLD


class Bucket(FileHandler):
    """An object stored with `Content-Encoding: gzip`. S3 always sends it so; Google Cloud unpacks it unless asked."""

    stored = gzip.compress(OLD)

    def do_GET(self):
        self.server.requests.append(self.headers["Range"])
        if self.path.startswith("/s3") or "gzip" in self.headers["Accept-Encoding"]:
            return self.answer(200, {"Content-Encoding": "gzip", "ETag": '"1"'}, self.stored)
        self.send_response(200)
        self.send_header("ETag", 'W/"1"')
        self.end_headers()
        self.server.handle_error = lambda *_: None  # the client hangs up
        return self.wfile.write(OLD)


@pytest.mark.parametrize("service", ["s3", "gcs"])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_an_object_with_a_content_encoding_gives_what_its_name_says_in_one_download(service, name):
    with serve(None, handler=Bucket) as server:
        storage = Storage()
        (file,) = storage.stamped(resolve_files(storage, f"{server.url}/{service}/{name}"))
        assert storage.read(file.url) == (Bucket.stored if name.endswith(".gz") else OLD)
    assert file.size == (len(Bucket.stored) if name.endswith(".gz") else None)
    assert server.requests.count(None) == 1


def test_addresses_are_stamped_concurrently(tmp_path):
    all_here = threading.Barrier(4, timeout=20)
    for index in range(4):
        (tmp_path / str(index)).write_bytes(b"x" * (index + 1))
    with serve(tmp_path, fault=lambda name: None if all_here.wait() >= 0 else 500) as server:
        files = Storage().stamped(File("", f"{server.url}/{index}") for index in range(4))
    assert [file.size for file in files] == [1, 2, 3, 4]


def test_an_immutable_root_costs_no_request_and_no_memory(tmp_path):
    (tmp_path / "file").write_bytes(OLD)
    with serve(tmp_path) as server:
        (storage := Storage()).declare_immutable(server.url)
        assert stamp(f"{server.url}/file", storage)
        assert not server.requests
        assert storage.read(f"{server.url}/file") == OLD
    assert not storage.versions.first


def test_a_quick_check_is_one_short_try(monkeypatch):
    monkeypatch.setattr(retries, "QUICK_CHECK_SECONDS", 0.1)
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail("it was tried again"))
    with socket.create_server(("127.0.0.1", 0)) as silent, retries.quick_check(), pytest.raises(Unreachable):
        Storage().stamped(File("", f"http://127.0.0.1:{silent.getsockname()[1]}/{index}") for index in range(100))


class NoCredentialsError(Exception):
    """As botocore's, which is no OSError."""


class S3(fsspec.AbstractFileSystem):
    """Answers as s3fs does: a missing bucket is not found, and a folder's marker is listed as an empty file."""

    protocol, cachable = "s3", False
    keys = ("bucket/d/", "bucket/d/a.jsonl")

    def ls(self, path, detail=True, **_):
        if "error" in self.storage_options:
            raise self.storage_options["error"]
        if path not in ("bucket", "bucket/d"):
            raise FileNotFoundError(path)
        files = [{"name": key, "size": 0, "type": "file", "ETag": '"1"'} for key in self.keys]
        return files if path == "bucket/d" else [{"name": "bucket/d", "size": 0, "type": "directory"}]

    def info(self, path, **_):
        self.ls(path.partition("/")[0])
        if path not in ("bucket", "bucket/d"):
            raise FileNotFoundError(path)
        return {"name": path, "size": 0, "type": "directory"}

    def exists(self, path, **_):
        return path in ("bucket", "bucket/d")


@pytest.fixture
def s3(monkeypatch):
    from fsspec.registry import _registry

    monkeypatch.setitem(_registry, "s3", S3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pattern", ["s3://bucket/d", "s3://bucket/d/*"])
def test_the_marker_of_a_folder_is_no_file(s3, pattern):
    assert [file.url for file in resolve_files(Storage(), pattern)] == ["s3://bucket/d/a.jsonl"]


@pytest.mark.parametrize("path", ["", "/d", "/a.jsonl", "/*.jsonl"])
def test_a_missing_bucket_is_named(s3, path):
    with pytest.raises(NetworkError, match="the bucket 'buckit' does not exist"):
        resolve_files(Storage(), f"s3://buckit{path}")


@pytest.mark.parametrize(
    ("error", "advice"), [(NoCredentialsError("Unable"), '"anon": True'), (PermissionError("No KEY123"), "credentials")]
)
def test_a_buckets_refusal_is_explained(s3, error, advice):
    storage = Storage(options={"error": error, "key": "KEY123"})
    for call in (storage.read, storage.size, storage.listdir, lambda url: resolve_files(storage, url)):
        with pytest.raises(NetworkError, match=f"s3://bucket/d.*{advice}") as raised:
            call("s3://bucket/d")
        assert "KEY123" not in str(raised.value)
        assert raised.value.__context__ is None
