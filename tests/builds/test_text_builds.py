"""A text build as the source of another build."""

import shutil
import warnings
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from datasets import load_dataset
from kit.builds import documents_of, manifest_of, table_of
from kit.inputs import make_texts, write_jsonl, write_texts
from kit.server import serve

import corpora
from corpora.export.publish import of_build
from corpora.io import cutting
from corpora.token_files import writing
from corpora.token_files.verification import verify

DEMO = {"source": "redpajama_v2:demo", "partition": "head_middle"}
pytestmark = pytest.mark.filterwarnings("error::corpora.CorporaWarning")


def build(sources, out, tokenizer=None, **options):
    corpora.build(sources, out, tokenizer=tokenizer, workers=1, **options)
    assert not verify([out]).problems
    return Path(out)


def mixed():
    return [str(write_texts(Path("mine.jsonl"), make_texts(30))), DEMO]


def ids_of(data_files, **options):
    return [
        row["doc_id"]
        for row in load_dataset("corpora", "files", data_files=data_files, split="train", streaming=True, **options)
    ]


def stored_ids(folder):
    return [f"{row['file']}/{row['row']}" for row in table_of(folder)]


def test_two_text_builds_on_the_way_change_nothing(small, monkeypatch):
    monkeypatch.setattr(writing, "MAX_GROUP_ROWS", 7)
    monkeypatch.setattr(cutting, "PIECE_BYTES", 5000)
    direct = build(mixed(), "direct", small)
    build(mixed(), "first", shard_size=20_000)
    build("first", "second")
    again = build("second", "again", small)
    assert (documents_of(again), table_of(again)) == (documents_of(direct), table_of(direct))
    assert manifest_of(again)["shares"] == manifest_of(direct)["shares"]
    for source, original in zip(manifest_of(again)["sources"], manifest_of(direct)["sources"], strict=True):
        assert all(source.get(key) == original.get(key) for key in ("name", "kind", "split", "eos", "credit"))
        assert len(source["earlier"]) == 2 and source["earlier"][0]["selection"] == original["selection"]
    cards = [of_build(folder, "me/data").card.split("\n## ")[1] for folder in (again, direct)]
    assert cards[0] == cards[1] and "bibtex" in cards[0]
    build("second", "again", small)  # a finished build is accepted as it is


def test_a_rule_is_counted_for_each_source_of_a_text_build():
    build(mixed(), "text")
    step = corpora.Filter(lambda row: len(row["text"]) % 2 == 0, name="even")
    build("text", "again", steps=[step])
    build(mixed(), "direct", steps=[step])
    for name in ("files", "redpajama_v2:demo"):
        again, direct = (corpora.ledger(folder, source=name) for folder in ("again", "direct"))
        assert (
            again.documents_dropped
            == direct.documents_dropped
            == {"fails even": again.documents_read - again.documents_written}
        )


@pytest.mark.parametrize("options", [{}, {"text_column": "raw_content"}, {"filters": "text is not null"}])
def test_the_text_column_is_found(options):
    text = build(DEMO, "text")
    assert ids_of("text", **options) == ids_of("text/shard-*.parquet", **options) == stored_ids(text)
    assert "RedPajama" in load_dataset("corpora", "files", data_files="text", cache_dir="cache")["train"].citation


def test_version_1_with_a_column_of_text_for_each_source(small, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("corpora.builds.run.FORMAT_VERSION", 1)
        old = build(mixed(), "old")
    assert (
        manifest_of(old)["format_version"] == 1 and "raw_content" in pq.read_schema(old / "shard-00000.parquet").names
    )
    again, direct = build("old", "again", small), build(mixed(), "direct", small)
    assert (documents_of(again), table_of(again)) == (documents_of(direct), table_of(direct))
    assert "bibtex" in of_build(again, "me/data").card
    with pytest.raises(corpora.OptionError, match="version 1"):
        corpora.ledger("old", source="files")


def test_validation_splits(small):
    text = build(mixed(), "text", validation=0.3)
    with pytest.warns(corpora.CorporaWarning, match="validation"):
        assert stored_ids(build("text", "train", small)) == stored_ids(text / "train")
    held_out = build("text", "held", small, split="validation")
    assert stored_ids(held_out) == stored_ids(text / "validation")
    assert {source["split"] for source in manifest_of(held_out)["sources"]} == {"validation"}


def test_sources_of_one_name_stay_apart():
    for name in "ab":
        build(str(write_texts(Path(name, "x.jsonl"), [name])), f"text-{name}")
    both = build(["text-a", "text-b", "a/x.jsonl"], "both")
    assert [row["source"] for row in table_of(both)] == ["files", "files#2", "files#3"]
    labelled = build([{"source": "text-a", "label": "one"}, {"source": "text-b"}], "labelled")
    assert [row["source"] for row in table_of(labelled)] == ["one", "files"]


def test_a_remote_text_build():
    text = build(DEMO, "text")
    with serve(text) as server:
        assert ids_of(f"{server.url}/shard-00000.parquet") == stored_ids(text)


def test_a_build_that_was_altered_is_refused():
    text = build(mixed(), "text", shard_size=20_000)
    shutil.copytree(text, "copy")
    Path("copy/shard-00001.parquet").unlink()
    with pytest.raises(corpora.BuildError, match="shard-00001.parquet, which is missing"):
        ids_of("copy")
    (text / "documents/shard-00000.parquet").write_bytes(b"damaged")
    with pytest.raises(corpora.BuildError, match="ids of a text build"):
        ids_of("text", on_error="skip")
    pq.write_table(pq.read_table(text / "shard-00000.parquet")[1:], text / "shard-00000.parquet")
    with pytest.raises(corpora.BuildError, match="not the file that its manifest lists"):
        ids_of("text")


def test_a_build_without_text_says_so():
    build(mixed(), "ids", columns="doc_id")
    with pytest.raises(corpora.DataError, match="has no text"):
        ids_of("ids")


def test_a_column_of_whole_numbers_in_one_source_and_fractions_in_another():
    def sources(*scores):
        return [
            {"source": str(write_jsonl(Path(f"{n}.jsonl"), [{"text": "t", "score": each}]))}
            for n, each in enumerate(scores)
        ]

    text = build(sources(3, 3.5), "text", columns=["text", "score"])
    assert pq.read_table(text / "shard-00000.parquet")["score"].to_pylist() == [3, 3.5]
    with pytest.raises(corpora.OptionError, match="score"):
        build(sources(2**60 + 1, 3.5), "rounded", columns=["text", "score"])


@pytest.mark.parametrize("own_files", [False, True])
@pytest.mark.parametrize("articles", [False, True])
def test_wikitext_keeps_its_defaults_for_tokenizing(small, articles, own_files):
    Path("wiki").mkdir()
    Path("wiki/wiki.train.raw").write_text(" \n = Title = \n \n A line with </s> in it . \n Another . \n")
    sources = [{"source": "wikitext-2-raw-v1", "data_dir": "wiki", "articles": articles}]
    sources += [str(write_texts(Path("mine.jsonl"), ["Mine has </s> too."]))] * own_files
    build(sources, "first")
    build("first", "text")

    def loaded(**options):
        rows = load_dataset("corpora", "files", data_files="text", tokenizer=small, cache_dir="cache", **options)
        return list(rows["train"]["input_ids"])

    for number, options in enumerate([{}, {"eos": "after", "split_special_tokens": True}]):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", corpora.CorporaWarning)  # of the literal </s>
            direct = build(sources, f"direct{number}", small, **options)
            again = build("text", f"again{number}", small, **options)
            build("text", again, small, **options)  # a finished build is accepted as it is
            assert documents_of(again) == documents_of(direct) == loaded(**options)
        assert manifest_of(again)["settings"] == manifest_of(direct)["settings"]
        assert len({str([each["eos"] for each in manifest_of(out)["sources"]]) for out in (again, direct)}) == 1
