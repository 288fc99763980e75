import shutil
import threading
import time

import pytest
from kit.builds import files_of
from kit.command import corpora
from kit.mirrors import SELECTION, TAGS, TAIL, load, parsed, path_of, write_list, write_mirror
from kit.server import serve

from corpora import CorporaWarning, DataError, NetworkError, OptionError
from corpora.core.options import from_options
from redpajama_v2.download import download
from redpajama_v2.source import RedPajama

FLAGS = ["--snapshots", "2023-06", "--languages", "en", "--partition", "head_middle", "--num-shards", 2]


def fetch(origin, out, *, workers=4, components=(), **options):
    """From a server or a folder."""
    options = {"data_dir": getattr(origin, "url", origin), **SELECTION, "shards": (0, 1), **options}
    return download(from_options(RedPajama, options), out, workers=workers, components=components)


def data_files(root):
    return {name: data for name, data in files_of(root).items() if name.endswith((".gz", ".parquet"))}


def fetched(server):
    """The requests for data, without those for one byte, which only ask for a file's version."""
    requests = [(name, headers.get("Range")) for name, headers in server.requests if not name.endswith(".txt")]
    return [(name, span) for name, span in requests if span != "bytes=0-0"]


def test_the_command_mirrors_a_selection_and_its_missing_lists(tmp_path):
    expected = write_mirror(tmp_path / "far", [*TAGS, *TAIL])
    write_list(tmp_path / "far", "urls/missing-documents.txt", [f"https://host.example/documents/{TAGS[0]}.json.gz"])
    faults = iter([500, "drop", 429] * 3)
    with serve(tmp_path / "far", fault=lambda name: next(faults, None)) as server:
        done = corpora("redpajama", "download", "--data-dir", server.url, *FLAGS, "--out", tmp_path / "near")
    assert "9 files, all checked" in done.stdout
    assert parsed(load(tmp_path / "near", partition="all")) == expected[12:48]


def test_a_second_selection_adds_to_the_mirror_and_fetches_nothing_twice(tmp_path):
    expected = write_mirror(tmp_path / "far", [*TAGS, *TAIL])
    with serve(tmp_path / "far") as server:
        fetch(server, tmp_path / "near", shards=(1,))
        fetch(server, tmp_path / "near", shards=(0,), partition="all", components=["documents"])
        fetch(server, tmp_path / "near")
    assert len(fetched(server)) == len(set(fetched(server))) == 13
    assert data_files(tmp_path / "near") == data_files(tmp_path / "far")
    assert parsed(load(tmp_path / "near", partition="all")) == expected


def test_every_worker_is_busy_when_each_snapshot_has_few_files(tmp_path):
    snapshots = ["2023-06", "2023-14"]
    write_mirror(tmp_path / "far", [f"{each}/0000/en_{bucket}" for each in snapshots for bucket in ("head", "middle")])
    all_asked = threading.Barrier(12, timeout=20)

    def answer_together(name):
        if not name.endswith(".txt"):
            all_asked.wait()

    with serve(tmp_path / "far", fault=answer_together) as server:
        assert fetch(server, tmp_path / "near", snapshots=snapshots, shards=0, workers=12).files_read == 12


def test_a_run_that_gave_up_within_a_file_is_resumed_there(tmp_path):
    write_mirror(tmp_path / "far")
    options = {"shards": 0, "components": ["documents"], "workers": 1}
    faults = iter(["drop"])
    with serve(tmp_path / "far", fault=lambda name: None if name.endswith(".txt") else next(faults, 503)) as server:
        with pytest.raises(NetworkError, match="gave up"):
            fetch(server, tmp_path / "near", **options)
        with pytest.raises(DataError, match="does not exist"):
            load(tmp_path / "near", columns="raw_content")
    with serve(tmp_path / "far") as server:
        fetch(server, tmp_path / "near", **options)
    size = path_of(tmp_path / "far", "documents", TAGS[0]).stat().st_size
    assert [span for _, span in fetched(server)] == [f"bytes={size // 2}-", None]
    assert len(load(tmp_path / "near", columns="raw_content")) == 24


@pytest.mark.parametrize(("start", "requests"), [(lambda data: data[:100], 1), (lambda data: bytes(100), 2)])
def test_a_file_is_picked_up_where_it_stopped_and_checked(tmp_path, start, requests):
    write_mirror(tmp_path / "far")
    path = path_of(tmp_path / "near", "documents")
    with serve(tmp_path / "far") as server:
        fetch(server, tmp_path / "near")
        path.write_bytes(start(path.read_bytes()))
        server.requests.clear()
        fetch(server, tmp_path / "near")
    assert [span for _, span in fetched(server)] == ["bytes=100-", None][:requests]
    assert data_files(tmp_path / "near") == data_files(tmp_path / "far")


@pytest.mark.parametrize("component", ["documents", "duplicates"])
def test_a_broken_file_never_gets_its_name(tmp_path, component):
    write_mirror(tmp_path / "far")
    broken = path_of(tmp_path / "far", component)
    broken.write_bytes(broken.read_bytes()[:-5])
    with serve(tmp_path / "far") as server:
        with pytest.raises(DataError, match=broken.name):
            fetch(server, tmp_path / "stopped")
        with pytest.warns(UserWarning, match=broken.name):
            assert fetch(server, tmp_path / "near", on_error="skip").files_skipped == {"unreadable file": 1}
    with pytest.raises(DataError, match=f"{broken.name} does not exist"):
        load(tmp_path / "near")


def test_one_retry_after_pauses_every_thread(tmp_path):
    write_mirror(tmp_path / "far")
    times = []

    def fault(name):
        if name.endswith(".txt"):
            return None
        times.append(time.monotonic())
        if len(times) == 1:
            return 429, {"Retry-After": "2"}
        if len(times) == 2:  # a later failure without Retry-After must not shorten the pause
            time.sleep(0.5)
            return 500
        return None

    with serve(tmp_path / "far", fault=fault) as server:
        fetch(server, tmp_path / "near", workers=2)
    assert times[2] - times[0] >= 2


def test_a_file_that_is_there_keeps_its_name_when_the_source_lacks_it(tmp_path):
    write_mirror(tmp_path / "near")
    before = data_files(tmp_path / "near")
    with serve(tmp_path / "far") as server, pytest.raises(DataError, match="does not exist"):
        fetch(server, tmp_path / "near", workers=1)
    assert data_files(tmp_path / "near") == before


def test_a_mirror_without_a_side_folder_is_copied_without_it(tmp_path):
    write_mirror(tmp_path / "far")
    shutil.rmtree(tmp_path / "far/duplicates")
    with pytest.raises(OptionError, match="no duplicates/"):
        fetch(tmp_path / "far", tmp_path / "near", components=["duplicates"])
    with pytest.warns(CorporaWarning, match="no duplicates/"):
        fetch(tmp_path / "far", tmp_path / "near")
    assert data_files(tmp_path / "near") == data_files(tmp_path / "far")
    assert not (tmp_path / "near/duplicates").exists()


def test_a_copy_of_the_sample_is_read_as_the_sample(tmp_path):
    expected = write_mirror(tmp_path / "far/sample")
    write_list(tmp_path / "far", "sample/sample_listings.txt", TAGS[1:])
    for shard in (1, 0):
        fetch(tmp_path / "far", tmp_path / "near", name="sample", shards=shard)
    assert parsed(load(tmp_path / "near", "sample")) == expected[12:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": ["signals"]}, "Valid: documents, quality_signals"),
        ({"components": ["minhash"], "partition": "tail"}, "nothing but documents"),
        ({"shards": None}, "about 852 GB.*--allow-large"),
        ({"workers": 0}, "workers must be"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, options, message):
    with serve(tmp_path) as server, pytest.raises(OptionError, match=message):
        fetch(server, tmp_path / "near", **options)
    assert not (tmp_path / "near").exists()


def test_a_mirror_is_not_copied_onto_itself(tmp_path):
    write_mirror(tmp_path)
    with pytest.raises(OptionError, match="the same folder"):
        fetch(tmp_path, tmp_path)
