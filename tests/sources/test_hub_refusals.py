"""Hub datasets that cannot be read as they were named: the cause is given, and little is downloaded first."""

import json

import pytest
from kit.hub import fake_hub

import corpora
from corpora import CorporaWarning, DataError, OptionError

ROW = b'{"text": "a"}\n'


@pytest.fixture
def hub():
    with fake_hub() as hub:
        yield hub


def build(source, **options):
    return corpora.build(source, "out", **{"tokenizer": None, "workers": 1, **options})


@pytest.mark.parametrize(
    ("source", "files", "cause"),
    [
        ("hf:team/wiki:20220301.en", {}, "which files the config '20220301.en' has"),
        ("hf:team/wiki", {"urls/arxiv.txt": b"arxiv_1.jsonl\n"}, "only text files beside it: urls/arxiv.txt"),
    ],
)
def test_a_repository_that_needs_its_script_says_so(hub, source, files, cause):
    hub.seed("team/wiki", {"Wiki.py": b"", "README.md": b"---\ndataset_info:\n- config_name: en\n---\n", **files})
    with pytest.raises(OptionError, match=f"loading script, Wiki.py, and .*{cause}"):
        build(source)


def test_data_beside_a_script_is_read_with_a_warning(hub):
    hub.seed("team/wiki", {"wiki.py": b"", "a.jsonl": ROW})
    with pytest.warns(CorporaWarning, match="wiki.py of team/wiki is not run"):
        assert build("hf:team/wiki").documents_written == 1


def test_another_python_file_is_no_loading_script(hub, recwarn):
    hub.seed("team/wiki", {"prepare.py": b"", "a.txt": b"one\ntwo\n"})
    with pytest.raises(OptionError, match="Valid: default"):
        build("hf:team/wiki:en")
    assert build("hf:team/wiki").documents_written == 2
    assert not [each for each in recwarn if "script" in str(each.message)]


@pytest.mark.parametrize("has_tokenizer", [False, True])
def test_a_missing_text_column_is_found_in_the_first_rows_of_one_file(hub, small, has_tokenizer):
    books = [{"body": "a", "title": "b"}] * 20 + [{"seen too late": 1}]
    hub.seed("team/books", {f"{n}.jsonl": "\n".join(map(json.dumps, books)).encode() for n in range(9)})
    with pytest.raises(OptionError, match=r"no column 'text'.*\['body', 'title'\]"):
        build("hf:team/books", tokenizer=small if has_tokenizer else None)
    assert {path[-7:] for path, _ in hub.requests if path.endswith(".jsonl")} == {"0.jsonl"}


def test_first_rows_without_a_text_can_be_skipped(hub):
    hub.seed("team/books", {"a.jsonl": b'{"title": "b"}\n' * 20 + ROW})
    with pytest.warns(CorporaWarning):
        assert build("hf:team/books", on_error="skip").documents_written == 1


def test_other_spellings_of_a_repository_are_told_ours(hub):
    with pytest.raises(DataError, match=r"matches no file.* hf:team/web-1\.0:en for a dataset on the Hub"):
        build("team/web-1.0:en")
    with pytest.raises(OptionError, match="--revision"):
        build("hf:team/web@v1")
    assert not hub.requests
