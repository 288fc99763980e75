import random
from pathlib import Path

import pytest
from datasets.data_files import get_data_patterns, resolve_pattern
from kit.records import write

from corpora import CorporaWarning, OptionError
from corpora.io.splits import KEYWORDS, split_of, splits_by_name, training_split


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("val.bin", "validation"),
        ("fineweb_train_000001.bin", "train"),
        ("wiki.Test.raw", "test"),
        ("eval2.jsonl", "test"),
        ("split=testing/part-0.parquet", "test"),
        ("data/unsupervised-00000-of-00002-9f.parquet", "unsupervised"),
        ("train/test_cases.jsonl", "train"),
        ("train/dev/notes.txt", "train"),
        ("training_data/test/0.jsonl", "test"),
        ("train_test.csv", None),
        ("contest/pretrain.jsonl", None),
        ("médiéval.txt", None),
    ],
)
def test_the_split_that_a_name_tells(name, split):
    assert split_of(name) == split


@pytest.mark.parametrize("seed", range(8))
def test_the_splits_are_those_of_datasets(tmp_path, seed):
    draw = random.Random(seed)
    layout = ["{}.csv", "a-{}_0.csv", "x/7{}7.csv", "{}/a.csv", "x/b {}/a.csv", "{}.0/y/a.csv"][seed % 6]
    names = sorted(layout.format(word) for word in draw.sample(sum(KEYWORDS.values(), ()), 5))
    for name in names:
        write(tmp_path / name, "text\na\n")
    expected = {}
    for split, patterns in get_data_patterns(str(tmp_path)).items():
        for pattern in patterns:
            try:
                found = resolve_pattern(pattern, str(tmp_path))
            except FileNotFoundError:
                continue
            expected.setdefault(str(split), set()).update(Path(each).relative_to(tmp_path).as_posix() for each in found)
    assert {split: set(files) for split, files in splits_by_name(names).items()} == expected


def test_one_name_without_a_split_puts_all_in_train_and_says_so():
    with pytest.warns(CorporaWarning, match="more.csv tells no split.*test.csv too"):
        assert splits_by_name(["more.csv", "test.csv", "train.csv"]) is None


def test_training_takes_train_or_names_the_glob():
    with pytest.warns(CorporaWarning, match=r"Left out: test \(2 file"):
        assert training_split("/d", {"train": ["a"], "test": ["b", "c"]}) == ["a"]
    with pytest.raises(OptionError, match=r"no train split.*'/d/\*\.bin'"):
        training_split("/d", {"validation": ["b"]}, pattern="*.bin")
