"""RedPajama-V2 with inputs that change, hosts that fail, and mirrors in buckets."""

import os
import shutil
import uuid

import fsspec
import pytest
from datasets import load_dataset
from huggingface_hub import constants
from kit.builds import files_of
from kit.hub import fake_hub
from kit.mirrors import SELECTION, TAGS, load, parsed, path_of, write_list, write_mirror
from kit.server import serve
from kit.signatures import contents, dedup, minhash_path, write_signed_mirror

from corpora import BuildError, CorporaWarning, NetworkError, OptionError
from corpora.core.errors import InputChanged
from corpora.core.options import from_options
from corpora.reports import groups
from corpora.reports.run import report
from redpajama_v2 import catalog
from redpajama_v2.copying import JOURNAL_NAME
from redpajama_v2.download import download
from redpajama_v2.source import RedPajama


def fetch(origin, out, components=(), **options):
    options = {"data_dir": origin, **SELECTION, "num_shards": 2, **options}
    return download(from_options(RedPajama, options), out, workers=1, components=components)


def data_files(root):
    return {name: data for name, data in files_of(root).items() if name.endswith((".gz", ".parquet"))}


@pytest.mark.parametrize("origin", ["folder", "server", "server without validators"])
@pytest.mark.parametrize("has_journal", [True, False])
def test_a_download_follows_its_source(tmp_path, origin, has_journal):
    far, near = tmp_path / "far", tmp_path / "near"
    with serve(far, etags=origin == "server") as server:
        for tags, size in [(TAGS, 12), (TAGS[::-1], 12), (TAGS, 3), (TAGS, 20)]:
            write_mirror(far, tags, size)
            fetch(far if origin == "folder" else server.url, near)
            assert data_files(near) == data_files(far)
            if not has_journal:
                (near / JOURNAL_NAME).unlink()


def test_a_partial_file_is_not_continued_from_another_version(tmp_path):
    far, near = tmp_path / "far", tmp_path / "near"
    write_mirror(far)
    faults = iter(["drop"])
    with serve(far, fault=lambda name: None if name.endswith(".txt") else next(faults, 503)) as server:
        with pytest.raises(NetworkError, match="gave up"):
            fetch(server.url, near, components=["documents"])
        write_mirror(far, TAGS[::-1])
        server.fault = lambda name: None
        ledger = fetch(server.url, near, components=["documents"])
    expected = {name: data for name, data in data_files(far).items() if name.startswith("documents")}
    assert data_files(near) == expected
    assert ledger.notes["bytes fetched"] == sum(map(len, expected.values()))


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_download_never_writes_through_a_link(tmp_path, link):
    write_mirror(tmp_path / "far")
    start = path_of(tmp_path / "far", "documents").read_bytes()[:100]
    (tmp_path / "mine").write_bytes(start)
    path_of(tmp_path / "near", "documents").parent.mkdir(parents=True)
    link(tmp_path / "mine", path_of(tmp_path / "near", "documents"))
    fetch(tmp_path / "far", tmp_path / "near")
    assert data_files(tmp_path / "near") == data_files(tmp_path / "far")
    assert (tmp_path / "mine").read_bytes() == start


def test_togethers_host_is_not_asked_about_what_we_have_and_its_failure_names_other_places(tmp_path, monkeypatch):
    far, near = tmp_path / "far", tmp_path / "near"
    expected = write_mirror(far)
    with serve(far) as server, fake_hub() as hub:
        monkeypatch.setattr(catalog, "PUBLIC_URL", server.url)
        hub.seed(catalog.HUB_ID, {"urls/missing-documents.txt": b""})
        load(None, num_shards=2)
        fetch(None, near)
        journal = (near / JOURNAL_NAME).read_text().splitlines()
        (near / JOURNAL_NAME).write_text("".join(line.rpartition(" ")[0] + "\n" for line in journal))  # as 1.0 wrote
        assert len(server.requests) == 24

        server.fault = lambda name: 503
        hub.requests.clear()
        assert parsed(load(None, num_shards=2)) == expected
        assert len(hub.requests) == 1
        assert fetch(None, near).notes == {"files already there": 12}
        assert len(server.requests) == 24

        hub.seed(catalog.HUB_ID, {"urls/missing-documents.txt": TAGS[0].encode()})  # which changes the rows
        for job in (lambda: load(None, num_shards=2), lambda: fetch(None, tmp_path / "other")):
            with pytest.raises(NetworkError, match=r'gave up.*"sample".*data_dir'):
                job()


def test_the_sample_is_read_at_one_commit_and_loads_offline(tmp_path, monkeypatch):
    def sample(**options):
        return parsed(load_dataset("redpajama_v2", "sample", split="train", cache_dir="cache", **options))

    write_list(tmp_path, "sample/sample_listings.txt", TAGS)
    with fake_hub() as hub:
        for size in (2, 3):
            expected = write_mirror(tmp_path / "sample", size=size)
            hub.seed(catalog.HUB_ID, tmp_path)
            assert sample() == expected
        for name in ("sample", "default"):
            with pytest.raises(OptionError, match="no revision 'wrong'"):
                load(None, name, revision="wrong", num_shards=1)
        hub.requests.clear()
        assert sample() == expected
        assert len(hub.requests) == 1
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        assert sample() == expected
        with pytest.raises(NetworkError, match="HF_HUB_OFFLINE"):
            sample(streaming=True)
        assert len(hub.requests) == 1


@pytest.mark.parametrize("streaming", [False, True])
def test_a_partial_mirror_in_a_bucket_reads_as_it_does_locally(tmp_path, streaming):
    write_mirror(tmp_path, TAGS[1:])
    shutil.rmtree(tmp_path / "duplicates")
    bucket = f"memory://{uuid.uuid4().hex}"
    fsspec.filesystem("memory").pipe({f"{bucket}/{name}": data for name, data in files_of(tmp_path).items()})

    def rows(root, **options):
        return list(load_dataset("redpajama_v2", data_dir=str(root), split="train", streaming=streaming, **options))

    with pytest.warns(CorporaWarning, match="no duplicates/"):
        expected = rows(tmp_path)
    with pytest.warns(CorporaWarning, match="no duplicates/"):
        assert rows(bucket) == expected
    with pytest.raises(OptionError, match="dedup needs duplicates/"):
        rows(bucket, dedup=True, partition="head_middle")


def test_a_drop_list_follows_the_content_of_its_inputs(tmp_path):
    write_signed_mirror(tmp_path / "first")
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=shutil.copyfile)
    dedup(tmp_path / "first", tmp_path / "a")
    dedup(copy, tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    dedup(copy, tmp_path / "a")

    path = minhash_path(copy, TAGS[0])
    status, content = path.stat(), path.read_bytes()
    path.write_bytes(content[:100] + bytes([content[100] ^ 1]) + content[101:])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(BuildError, match="made from other files"):
        dedup(copy, tmp_path / "b")


def test_a_report_shows_no_examples_from_other_documents_than_it_counted(tmp_path, monkeypatch):
    write_mirror(tmp_path / "mirror")
    write_list(tmp_path / "mirror", "listings/en-2023-06-head_middle.txt", TAGS)
    fetch_texts = groups.fetch_texts

    def replace_and_fetch(*args):
        write_mirror(tmp_path / "mirror", TAGS[::-1])
        return fetch_texts(*args)

    monkeypatch.setattr(groups, "fetch_texts", replace_and_fetch)
    with pytest.raises(InputChanged, match=r"json\.gz changed"):
        report("redpajama_v2", tmp_path / "report.html", workers=1, data_dir=tmp_path / "mirror", **SELECTION)


def test_a_hit_on_a_mirror_on_the_hub_costs_one_request(tmp_path):
    expected = write_mirror(tmp_path)
    write_list(tmp_path, "urls/missing-documents.txt", TAGS[:1])
    with fake_hub() as hub:
        hub.seed("team/mirror", tmp_path)
        for _ in range(2):
            hub.requests.clear()
            assert parsed(load("hf://datasets/team/mirror")) == expected[12:]
        assert len(hub.requests) == 1
