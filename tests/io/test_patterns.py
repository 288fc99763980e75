import os
import zipfile

import fsspec
import pytest
from kit.records import write
from kit.server import serve

from corpora.core.errors import CorporaWarning, DataError, OptionError
from corpora.io.formats import is_data_file
from corpora.io.patterns import resolve_splits
from corpora.io.storage import Storage

NAMES = ["X/c.jsonl", "a.jsonl", "b1.jsonl", "b[1].jsonl", "d[2]/e.txt", "d[2]/f.txt"]


def names(data_files, data_dir=None):
    splits = resolve_splits(Storage(), data_files, data_dir and str(data_dir), wanted=is_data_file)
    return {split: [file.name for file in files] for split, files in splits.items()}


@pytest.fixture(params=["local", "file", "memory"])
def root(request, tmp_path):
    url = {"local": "{}", "file": "file://{}", "memory": "memory:/{}"}[request.param].format(tmp_path)
    filesystem, path = fsspec.url_to_fs(url, auto_mkdir=True)
    for name in [*NAMES, ".hidden.jsonl", ".git/g.jsonl"]:
        filesystem.pipe_file(f"{path}/{name}", b"123")
    return url


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", NAMES),
        ("/", NAMES),
        ("/**", NAMES),
        ("/**/*", NAMES),
        ("/*", NAMES[1:4]),
        ("/**/*.jsonl", NAMES[:4]),
        ("/b[1].jsonl", ["b[1].jsonl"]),
        ("/b[0-9].jsonl", ["b1.jsonl"]),
        ("/d[2]", ["e.txt", "f.txt"]),
        ("/d*/**", ["e.txt", "f.txt"]),
        ("/[X]", ["c.jsonl"]),
        ("/.hidden.jsonl", [".hidden.jsonl"]),
    ],
)
def test_patterns(root, pattern, expected):
    files = resolve_splits(Storage(), root + pattern)["train"]
    assert [file.name for file in files] == expected
    assert all(file.size == 3 and Storage().read(file.url) == b"123" for file in files)


def test_a_pattern_in_a_folder_with_brackets(tmp_path):
    assert names(f"{write(tmp_path / 'd[2]/e.txt', '').parent}/*.txt") == {"train": ["e.txt"]}


@pytest.mark.parametrize("pattern", ["nothing.jsonl", "*.csv", "nowhere/**"])
def test_a_pattern_that_matches_nothing_is_an_error(root, pattern):
    with pytest.raises(DataError, match="matches no file") as raised:
        names([f"{root}/a.jsonl", f"{root}/{pattern}"])
    assert pattern in str(raised.value)


def test_splits_share_a_folder_and_lists_keep_their_order(root):
    given = {"train": ["b1.jsonl", "a.jsonl"], "held_out": "X"}
    assert names(given, root) == {"train": ["b1.jsonl", "a.jsonl"], "held_out": ["X/c.jsonl"]}


def test_a_file_that_is_named_twice_is_read_once(root):
    with pytest.warns(CorporaWarning, match="more than once"):
        assert names([f"{root}/b1.jsonl", f"{root}/?1.jsonl"]) == {"train": ["b1.jsonl"]}


def test_what_a_folder_holds_beside_the_data_is_named(tmp_path):
    write(tmp_path / "README.md", "")
    write(tmp_path / "photo.png", "")
    with pytest.raises(DataError, match="no data file of a known format, only README.md, photo.png"):
        names(tmp_path)
    write(tmp_path / "a.csv", "")
    with pytest.warns(CorporaWarning, match="README.md, photo.png"):
        assert names(tmp_path) == {"train": ["a.csv"]}


def test_links_are_followed_but_not_in_a_circle(tmp_path):
    write(tmp_path / "elsewhere/b.txt", "")
    write(tmp_path / "data/a.txt", "")
    os.symlink(tmp_path / "elsewhere", tmp_path / "data/more")
    os.symlink(tmp_path / "data", tmp_path / "data/again")
    assert names(tmp_path / "data") == {"train": ["a.txt", "more/b.txt"]}


def test_archives(tmp_path):
    for archive in ("one.zip", "two.zip"):
        with zipfile.ZipFile(tmp_path / archive, "w") as output:
            output.writestr("in/a.txt", archive)
    files = resolve_splits(Storage(), [f"zip://**/*.txt::{tmp_path}/one.zip", f"zip://in::{tmp_path}/two.zip"])["train"]
    assert [(file.name, Storage().read(file.url)) for file in files] == [
        ("one.zip/a.txt", b"one.zip"),
        ("two.zip/a.txt", b"two.zip"),
    ]


def test_addresses(tmp_path):
    for name in ("x/a b.txt", "y/c.txt"):
        write(tmp_path / name, "")
    with serve(tmp_path) as server:
        given = [f"{server.url}/x/a%20b.txt?signature=secret", f"{server.url}/y/c.txt"]
        assert names(given) == {"train": ["x/a b.txt", "y/c.txt"]}
        assert names([given[1], tmp_path / "y/c.txt"]) == {"train": [f"{server.url[7:]}/c.txt", "c.txt"]}
        with pytest.raises(DataError, match="HTTP has no listings"):
            names(f"{server.url}/y/*.txt")


@pytest.mark.parametrize("given", [None, [], {}, "", 3, {"train": [["a"]]}])
def test_what_is_no_pattern(given):
    with pytest.raises(OptionError, match="data_files"):
        names(given)


def test_a_set_is_sorted_and_a_name_need_not_be_utf8(tmp_path):
    paths = {write(tmp_path / os.fsdecode(name), "") for name in (b"a.txt", b"b.txt", b"caf\xe9.txt")}
    assert names(paths) == {"train": ["a.txt", "b.txt", r"caf\xe9.txt"]}
