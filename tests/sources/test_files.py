import subprocess
import sys
import tracemalloc

import pytest
from kit.hub import fake_hub
from kit.inputs import flat, make_texts, with_eos, write_texts
from kit.records import encode, ids_of, read_files, read_units, write

from corpora.core.accounting import Ledger
from corpora.core.errors import CorporaWarning, OptionError
from corpora.io import records
from corpora.pipeline import Pipeline
from corpora.sources.files import Files

MIB = 1 << 20


def units_of(folder, sizes, **options):
    """The names of each unit's files. The files are sparse, as the rule reads none of them."""
    for name, size in sizes.items():
        with open(folder / name, "wb") as file:
            file.truncate(size)
    source = Files(name="files", data_files=[folder / name for name in sizes], **options)
    return ["".join(file.name[0] for file in source.files(unit)) for unit in source.units("train")]


def test_the_rule_of_units_never_changes(tmp_path):
    sizes = {"a.csv": 2 * MIB, "b.txt": 2 * MIB - 1, "c.jsonl": 1, "d.jsonl": 16 * MIB, "e.jsonl": 0}
    sizes |= {"f.jsonl": 16 * MIB + 1, "g.txt": 9, "h.json.gz": 99 * MIB, "i.txt": 99 * MIB, "j.parquet": 48 * MIB}
    assert units_of(tmp_path, {**sizes, "k.csv": 1}) == ["abc", "d", "e", "f", "f", "gh", "i", "j", "j", "j", "k"]
    assert units_of(tmp_path, {"a.txt": 17 * MIB}, sample_by="line") == ["a", "a"]
    assert units_of(tmp_path, {"a.txt": 17 * MIB}, sample_by="line", encoding="utf-16") == ["a"]


def test_many_small_files_share_a_unit_and_a_batch(tmp_path):
    for number in range(2000):
        write(tmp_path / f"{number // 100:02}/{number:04}.txt", str(number))
    source = Files(name="files", data_dir=str(tmp_path))
    (unit,) = source.units("train")
    (documents,) = Pipeline.of(source).documents(unit, Ledger())
    assert documents.table.to_pydict()["text"] == list(map(str, range(2000)))
    assert documents.doc_ids()[1234].as_py() == "12/1234.txt/0"


def test_an_unknown_extension_is_refused_before_anything_is_read(tmp_path):
    path = write(tmp_path / "a.py", "pass")
    with pytest.raises(OptionError, match="a.py does not tell its format.*file_format"):
        Files(name="files", data_files=path).splits()
    assert ids_of(tmp_path, file_format="text") == ["a.py/0"]


def test_a_broken_link_is_a_missing_file(tmp_path):
    write(tmp_path / "a.txt", "a")
    (tmp_path / "b.txt").symlink_to("gone")
    with pytest.warns(CorporaWarning, match="b.txt does not exist"):
        assert read_files(tmp_path, on_error="skip")[1].skipped == {"b.txt": {"missing file": 1}}


def test_relative_paths_are_fixed_when_the_source_is_made_and_stay_out_of_its_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "here/a.txt", "a").parent)
    source = Files(name="files", data_files="*.txt")
    monkeypatch.chdir(tmp_path)
    assert read_units(source, source.units("train"))[0] == [{"text": "a", "doc_id": "a.txt/0"}]
    assert "here" not in str(source.settings())


def test_a_private_repository_at_a_revision():
    with fake_hub() as hub:
        hub.seed("user/notes", {"data/a.txt": b"new"}, private=True)
        hub.seed("user/notes", {"data/a.txt": b"old", "data/b.csv": b"text\nb"}, revision="v1")
        source = Files(name="files", data_files="hf://datasets/user/notes@v1/data/*", token=hub.token)
        rows, _ = read_units(source, source.units("train"))
    assert rows == [{"text": "old", "doc_id": "a.txt/0"}, {"text": "b", "doc_id": "b.csv/0"}]
    assert (source.is_local, source.remote_bytes("train")) == (False, 9)


@pytest.mark.parametrize("name", ["lines.jsonl", "array.json", "commas.csv"])
def test_memory_does_not_follow_the_size_of_a_file(tmp_path, monkeypatch, name):
    monkeypatch.setattr(records, "BATCH_BYTES", 1 << 16)
    source = Files(name="files", data_files=write(tmp_path / name, encode(name, ["words " * 1000] * 2000)))
    tracemalloc.start()
    num_rows = sum(len(table) for unit in source.units("train") for table in Pipeline.of(source).tables(unit, Ledger()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert num_rows == 2000
    assert peak < 3 * MIB


def test_local_files_import_nothing_heavy(tmp_path):
    for name in ("lines.jsonl", "commas.csv", "groups.parquet", "stream.arrow"):
        write(tmp_path / name, encode(name, ["a"]))
    write_texts(tmp_path / "a.json.gz", ["a"])
    program = """
import sys
from corpora.core.accounting import Ledger
from corpora.pipeline import Pipeline
from corpora.sources.files import Files
source = Files(name="files", data_dir=sys.argv[1])
print(sum(map(len, Pipeline.of(source).tables(*source.units("train"), Ledger()))))
print(*{"pandas", "fsspec", "requests", "huggingface_hub", "datasets"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split() == ["5"]


@pytest.mark.builders
def test_through_load_dataset(tmp_path, gpt2):
    from datasets import Split, load_dataset

    texts = make_texts(30)
    write_texts(tmp_path / "b[1].jsonl", texts[:10])
    write(tmp_path / "a__x/c.parquet", encode("groups.parquet", texts[10:]))
    data_files = {Split.TRAIN: tmp_path, "test": [str(tmp_path / "b[1].jsonl")]}
    rows = load_dataset("corpora", "files", data_files=data_files)
    assert list(rows["test"]) == [{"text": text, "doc_id": f"b[1].jsonl/{row}"} for row, text in enumerate(texts[:10])]
    options = {"tokenizer": gpt2, "seq_len": 16, "split": "train", "streaming": True}
    blocks = flat(row["input_ids"] for row in load_dataset("corpora", "files", data_files=data_files, **options))
    stream = flat(with_eos(gpt2, texts[10:] + texts[:10]))
    assert blocks == stream[: len(stream) // 16 * 16]


def test_a_remote_folder_that_has_grown_is_read_again(tmp_path):
    import fsspec
    from datasets import load_dataset

    for count, name in enumerate(["a.txt", "b.txt"], 1):
        fsspec.filesystem("memory").pipe_file(f"{tmp_path}/{name}", b"words")
        assert len(load_dataset("corpora", "files", data_dir=f"memory:/{tmp_path}", split="train")) == count
