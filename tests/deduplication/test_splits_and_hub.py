"""Drop lists of sources with several splits, of Hub datasets, and of documents that were cleaned first."""

from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants
from kit.hub import fake_hub
from kit.inputs import write_texts
from kit.texts import texts_left

import corpora
from corpora import CorporaWarning, OptionError


def texts(rows):
    return [row["text"] for row in rows]


@pytest.mark.builders
@pytest.mark.parametrize("streaming", [False, True])
def test_a_split_that_the_list_does_not_cover_is_refused_only_when_asked_for(streaming):
    write_texts(Path("a.jsonl"), ["one", "one", "two"])
    write_texts(Path("b.jsonl"), ["six", "six"])
    corpora.dedup("a.jsonl", "list", exact=True, workers=1)

    def load(split):
        files = {"train": "a.jsonl", "test": "b.jsonl"}
        return datasets.load_dataset(
            "corpora", "files", data_files=files, exclude="list", split=split, streaming=streaming
        )

    for _ in ("prepared", "from the cache"):
        assert texts(load("train")) == ["one", "two"]
        for split in ("test", "train+test", "all", None):
            with pytest.raises(OptionError, match="does not cover 1 of the 1 files of test.*b.jsonl"):
                load(split)
    write_texts(Path("a.jsonl"), ["one", "ten"])
    with pytest.raises(OptionError, match="files of train.*a.jsonl"):
        load("train")


@pytest.mark.builders
def test_a_list_of_a_hub_dataset_applies_to_it_and_to_its_download(monkeypatch):
    for name, held in {"train/a": ["one", "two", "one"], "train/b": ["six", "two"], "test/a": ["one", "one"]}.items():
        Path("repo", name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"text": held}), f"repo/{name}.parquet")
    options = {"repo": "team/web", "exclude": "list", "split": "train"}
    with fake_hub() as hub:
        hub.seed("team/web", Path("repo"))
        ledger = corpora.dedup("hf:team/web", "list", exact=True, workers=1)
        assert ledger.documents_dropped == {"duplicate": 2}
        for streaming in (True, False):
            rows = datasets.load_dataset("corpora", "hub", streaming=streaming, **options)
            assert texts(rows) == ["one", "two", "six"]
        with monkeypatch.context() as offline:
            offline.setattr(constants, "HF_HUB_OFFLINE", True)
            hub.requests.clear()
            assert texts(datasets.load_dataset("corpora", "hub", **options)) == ["one", "two", "six"]
            assert not hub.requests
        assert texts_left("repo/train", "list") == ["one", "two", "six"]

        Path("repo/README.md").write_text("A later commit, with the same data.")
        hub.seed("team/web", Path("repo"))
        assert texts_left("hf:team/web", "list") == ["one", "two", "six"]


def test_a_benchmark_that_the_list_needs_is_named():
    write_texts(Path("a.jsonl"), ["one", "one"])
    write_texts(Path("quiz.jsonl"), ["How many cars does the ferry carry in a week?"])
    corpora.dedup("a.jsonl", "list", exact=True, decontaminate="quiz.jsonl", workers=1)
    assert texts_left("a.jsonl", "list", decontaminate="quiz.jsonl") == ["one"]
    with pytest.raises(OptionError, match="made with decontaminate='quiz.jsonl' "):
        texts_left("a.jsonl", "list")


def test_a_recipe_that_drops_nearly_all_of_one_source_gives_a_warning():
    prose = " ".join(f"word{number}" for number in range(60))
    write_texts(Path("prose.jsonl"), [f"{prose} {number}" for number in range(20)])
    write_texts(Path("short.jsonl"), ["one", "two"])
    sources = [{"source": f"{name}.jsonl", "label": name} for name in ("prose", "short")]
    with pytest.warns(CorporaWarning, match="gopher dropped 2 of the 2 documents of short"):
        corpora.dedup(sources, "list", exact=True, filters="gopher", workers=1)
