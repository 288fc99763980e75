import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from datasets import Dataset, DatasetDict, load_dataset, load_from_disk
from kit.records import write

import corpora
from corpora import CorporaWarning, DataError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore:.*not read as data")


def texts(**options):
    return {split: list(rows["text"]) for split, rows in load_dataset("corpora", "files", **options).items()}


def built(*sources, **options):
    corpora.build(sources, "out", tokenizer=None, workers=1, overwrite=True, **options)
    return pq.read_table("out/shard-00000.parquet")["text"].to_pylist()


def saved(*rows):
    return Dataset.from_dict({"text": list(rows)})


def named_after_themselves(*paths):
    for path in paths:
        write(Path(path), Path(path).stem)


@pytest.mark.parametrize("given", ["saved", "saved/*", "saved/**", "."])
def test_a_saved_dataset_is_read_by_its_own_list(given):
    saved("old", "older", "oldest").save_to_disk("saved", num_shards=3)
    saved("a", "b").save_to_disk("saved", num_shards=2)
    load_from_disk("saved").map(lambda row: {"length": 1}, cache_file_name="saved/mapped.arrow")
    load_from_disk("saved").shuffle(seed=0)
    assert texts(data_files=given) == texts(data_files=given, file_format="arrow") == {"train": ["a", "b"]}


def test_a_saved_dataset_that_lacks_a_file_is_refused():
    saved("a", "b").save_to_disk("saved", num_shards=2)
    Path("saved/data-00001-of-00002.arrow").unlink()
    with pytest.raises(DataError, match="state.json lists data-00001-of-00002.arrow"):
        texts(data_files="saved")


def test_the_map_results_in_a_cache_folder_are_left_out():
    saved("a").save_to_disk("cache")
    load_from_disk("cache").map(lambda row: {"length": 1})
    Path("cache/state.json").unlink()
    assert texts(data_files="cache") == {"train": ["a"]}


def test_a_saved_dataset_dict_gives_its_own_splits():
    DatasetDict(stale=saved("s")).save_to_disk("imdb")
    DatasetDict(unsupervised=saved("u"), test=saved("t"), train=saved("a")).save_to_disk("imdb")
    assert texts(data_files="imdb") == {"train": ["a"], "test": ["t"], "unsupervised": ["u"]}
    with pytest.warns(CorporaWarning, match="Left out: test .* and unsupervised"):
        assert built("imdb") == ["a"]


def test_work_folders_are_no_data_unless_they_are_the_folder_given():
    work = ["_temporary/0/part.txt", "_delta_log/0.json", "x/__MACOSX/y.txt", "_started.txt", "config.json"]
    named_after_themselves("_in/part.txt", *(f"_in/{name}" for name in work))
    with pytest.warns(CorporaWarning, match="_temporary/0/part.txt"):
        assert texts(data_files="_in") == {"train": ["part"]}
    assert texts(data_files="_in/_*.txt") == {"train": ["_started"]}


def test_a_folder_gives_its_splits_and_a_glob_a_list_or_a_dict_does_not():
    named_after_themselves("test/train.txt", "test/val.txt")
    apart, together = {"train": ["train"], "validation": ["val"]}, {"train": ["train", "val"]}
    assert texts(data_files="test") == texts(data_dir="test") == texts(data_files=["test"]) == apart
    for given in ("test/*", "test/**", ["test/train.txt", "test/val.txt"], {"train": "test"}):
        assert texts(data_files=given) == together


def test_a_build_takes_train_from_each_folder():
    named_after_themselves("a/train.txt", "a/dev.txt", "b/plain.txt")
    shutil.copytree("a", "c")
    with pytest.warns(CorporaWarning, match=r"Left out: validation \(2 file"):
        assert built("a", "b", "c") == ["train", "plain", "train"]
    assert built("a", split="validation") == ["dev"]


def test_a_folder_without_train_is_refused_with_a_glob_that_works():
    named_after_themselves("h[1]/test.txt", "h[1]/valid.txt")
    assert texts(data_dir="h[1]") == {"validation": ["valid"], "test": ["test"]}
    with pytest.raises(OptionError, match="no train split") as raised:
        built("h[1]")
    assert built(str(raised.value).split("'")[-2]) == ["test", "valid"]
    with pytest.raises(OptionError, match="no train split"):
        corpora.build_dataloader("h[1]", "openai-community/gpt2", seq_len=2)
