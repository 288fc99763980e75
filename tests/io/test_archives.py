"""A tar is one unit, whose members are read in stored order, in one pass, as the files of a folder would be."""

import gzip
import lzma
import os
import random
import tarfile

import fsspec
import pytest
from kit.records import COMPRESSORS, WRITERS, encode, ids_of, read_files, read_units, tar, texts_of, write
from kit.server import serve

from corpora.core.errors import CorporaWarning, DataError, OptionError
from corpora.io import cutting
from corpora.sources.files import Files

MEMBERS = {"./z.txt": "last by name", "a/b.jsonl": encode("lines.jsonl", ["one", "two"])}
TEXTS = ["last by name", "one", "two"]


@pytest.mark.parametrize(
    ("name", "compression"),
    [("a.tar", ""), *((f"a.tar{each}", each) for each in COMPRESSORS), ("A.TGZ", ".gz"), ("a_data.xz", ".xz")],
)
def test_members_come_in_stored_order(tmp_path, name, compression):
    write(tmp_path / name, COMPRESSORS.get(compression, bytes)(tar(MEMBERS)))
    rows, ledger = read_files(tmp_path)
    assert [row["text"] for row in rows] == TEXTS
    assert [row["doc_id"] for row in rows] == [f"{name}/z.txt/0", f"{name}/a/b.jsonl/0", f"{name}/a/b.jsonl/1"]
    assert ledger.files_read == 2


def test_a_member_may_have_any_format_and_compression(tmp_path):
    members = {name: encode(name, [name]) for name in WRITERS}
    members |= {f"{name}.gz": gzip.compress(data) for name, data in members.items()}
    assert texts_of(write(tmp_path / "a.tar", tar(members))) == list(WRITERS) * 2


def test_tars_within_a_remote_tar_are_fetched_once(tmp_path):
    noise = random.Random(0).randbytes(400_000).hex()
    inner = {f"openwebtext/urlsf_subset00-{n}_data.xz": lzma.compress(tar({"1.txt": noise}), preset=0) for n in (2, 1)}
    write(tmp_path / "subset.tar", tar(inner))
    with serve(tmp_path) as server:
        source = Files(name="files", data_files=f"{server.url}/subset.tar")
        [unit] = source.units("train")
        server.requests.clear()
        rows, _ = read_units(source, [unit])
    assert rows == [{"text": noise, "doc_id": f"subset.tar/{name}/1.txt/0"} for name in inner]
    assert len(server.requests) == 1


def test_a_tar_is_a_unit_of_its_own_and_is_never_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "PIECE_BYTES", 1000)
    for name in ("a.txt", "b.txt", "c.tar", "d.txt"):
        write(tmp_path / name, tar(MEMBERS) if name == "c.tar" else name)
    source = Files(name="files", data_files=str(tmp_path))
    units = [[file.name for file in source.files(unit)] for unit in source.units("train")]
    assert units == [["a.txt", "b.txt"], ["c.tar"], ["d.txt"]]


def test_members_that_are_no_data_are_passed_over_and_named(tmp_path):
    for name in ("README.md", "a.txt", "._a.txt", "b.png", "_temporary/a.txt", "c.log.gz"):
        write(tmp_path / "notes" / name, gzip.compress(b"log") if name.endswith("gz") else name)
    (tmp_path / "notes/link.txt").symlink_to("a.txt")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "notes", ".")
    with pytest.warns(CorporaWarning, match="a.tar also holds README.md, _temporary/a.txt, b.png, c.log.gz, link.txt,"):
        rows, ledger = read_files(tmp_path / "a.tar")
    assert rows == [{"text": "a.txt", "doc_id": "a.tar/a.txt/0"}]
    assert ledger.notes == {"members of archives that are no data": 5}


def test_file_format_applies_to_the_members(tmp_path):
    assert texts_of(write(tmp_path / "a.tar", tar({"wiki_00": "one"})), file_format="text") == ["one"]


def test_a_compressed_file_that_is_no_tar_still_needs_a_format(tmp_path):
    path = write(tmp_path / "a.gz", gzip.compress(b"one"))
    assert texts_of(path, file_format="text") == ["one"]
    with pytest.raises(OptionError, match="does not tell its format"):
        texts_of(path)


def test_a_tar_beside_its_unpacked_folder_does_not_double_the_data(tmp_path):
    write(tmp_path / "notes/a.txt", "one")
    write(tmp_path / "notes.tar.gz", gzip.compress(tar({"notes/a.txt": "one"})))
    with pytest.warns(CorporaWarning, match="also holds notes.tar.gz"):
        assert texts_of(tmp_path) == ["one"]


def test_a_remote_tar_beside_its_unpacked_folder_does_not_double_the_data(tmp_path):
    folder = f"memory://{tmp_path.name}"
    for name, data in {"notes/x/a.txt": b"one", "notes.tar": tar({"notes/x/a.txt": "one"})}.items():
        fsspec.filesystem("memory").pipe(f"{folder}/{name}", data)
    with pytest.warns(CorporaWarning, match="also holds notes.tar"):
        assert texts_of(folder) == ["one"]


def test_every_member_has_a_name_of_its_own(tmp_path):
    joined = tar([("a.txt", "old"), ("a.txt", "new")]) + tar({os.fsdecode(b"caf\xe9.txt"): "third"})
    assert ids_of(write(tmp_path / "a.tar", joined)) == ["a.tar/a.txt/0", "a.tar#2/a.txt/0", "a.tar/caf\\xe9.txt/0"]


@pytest.mark.parametrize(
    ("held_out", "train"),
    [
        ("test.txt", "train.txt"),
        ("imdb/test/1.txt", "imdb/train/1.txt"),
        ("training_data/valid.txt", "training_data/train.txt"),
        ("x/data/extra-00000-of-00001.txt", "x/data/train-00000-of-00001.txt"),
    ],
)
@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("is_nested", [False, True])
def test_held_out_members_stay_out_of_train(tmp_path, held_out, train, order, is_nested):
    data = tar(list(order([(held_out, "held out"), (train, "train")])))
    path = write(tmp_path / "a.tgz", gzip.compress(tar({"b.tar": data}) if is_nested else data))
    with pytest.warns(CorporaWarning, match=r"Only the train split of .*a.tgz is read. Left out: \w+ \(1 file"):
        rows, ledger = read_files(path)
    assert [row["text"] for row in rows] == ["train"]
    assert (ledger.files_read, ledger.notes) == (1, {"members of archives that are in another split": 1})


@pytest.mark.filterwarnings("ignore::corpora.CorporaWarning")
@pytest.mark.parametrize("names", ["test.txt a.txt", "test.txt train.txt a.txt", "eval/a.txt eval/b.txt", "test.txt"])
def test_a_tar_that_is_not_divided_into_splits_is_read_whole(tmp_path, names):
    assert texts_of(write(tmp_path / "a.tar", tar({name: name for name in names.split()}))) == names.split()


def test_a_tar_of_splits_without_train_is_refused(tmp_path):
    with pytest.raises(OptionError, match="a.tar has no train split"):
        texts_of(write(tmp_path / "a.tar", tar({"dev.txt": "one", "test.txt": "two"})), on_error="skip")


@pytest.mark.parametrize("size", [0, 100, 512, 515, 1024, 1100, 1536, 1540, 2048])
def test_a_cut_tar_is_named(tmp_path, size):
    with pytest.raises(DataError, match="a.tar.* is cut"):
        texts_of(write(tmp_path / "a.tar", tar(MEMBERS)[:size]))


def test_a_damaged_header_or_checksum_is_named(tmp_path):
    plain, packed = bytearray(tar(MEMBERS)), bytearray(gzip.compress(tar(MEMBERS)))
    plain[1024] ^= 1
    packed[-6] ^= 1
    for name, data in {"a.tar": plain, "a.tgz": packed}.items():
        with pytest.raises(DataError, match=f"{name} is cut, corrupt"):
            texts_of(write(tmp_path / name, bytes(data)))


def test_skipping_a_bad_member_keeps_the_others(tmp_path):
    path = write(tmp_path / "a.tar", tar({"a.txt.gz": "not gzip", "b.tar": "not tar" * 100, "c.txt": "good"}))
    with pytest.raises(DataError, match="a.tar/a.txt.gz") as raised:
        texts_of(path)
    assert str(raised.value).count("on_error=") == 1
    with pytest.warns(CorporaWarning, match="Skipped"):
        rows, ledger = read_files(path, on_error="skip")
    assert [row["text"] for row in rows] == ["good"]
    assert list(ledger.skipped) == ["a.tar/a.txt.gz", "a.tar/b.tar"]


def test_nesting_has_a_limit(tmp_path):
    data = tar(MEMBERS)
    for _ in range(8):
        data = tar({"a.tar": data})
    with pytest.raises(DataError, match="within 8 other archives"):
        texts_of(write(tmp_path / "a.tar", data))


def test_a_tar_gives_the_split_that_it_is_named_for(tmp_path):
    path = str(write(tmp_path / "a.tar", tar({"train.txt": "one", "test.txt": "two"})))
    source = Files(name="files", data_files={"test": path})
    with pytest.warns(CorporaWarning, match="Only the test split"):
        assert [row["text"] for row in read_units(source, source.units("test"))[0]] == ["two"]
