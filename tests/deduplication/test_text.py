"""Finding duplicates from the text of any sources."""

import io
import json
import random
import tarfile
from pathlib import Path
from pickle import dumps, loads

import numpy as np
import pyarrow.parquet as pq
import pytest
from kit import command
from kit.inputs import flat, make_texts, write_jsonl, write_texts
from kit.killing import killed_at
from kit.signatures import contents
from kit.texts import edited, ids_left, random_text, texts_left

import corpora
from corpora import BuildError, CorporaWarning, OptionError
from corpora.core.arrays import strings
from corpora.core.documents import Documents
from corpora.deduplication import keys, run, scan
from corpora.io import cutting
from corpora.jobs.executors import LocalExecutor
from corpora.signals import batches
from corpora.sources import data_files


def dedup(sources, out="list", **options):
    return corpora.dedup(sources, out, **{"workers": 1, **options})


def summary(out="list"):
    return json.loads(Path(out, "dedup.json").read_text())


@pytest.mark.parametrize("seed", range(3))
def test_the_first_of_equal_texts_survives_however_files_are_cut(seed, monkeypatch):
    monkeypatch.setattr(cutting, "PIECE_BYTES", 3000)
    monkeypatch.setattr(data_files, "UNIT_BYTES", 1500)
    monkeypatch.setattr(scan, "_BLOCK_DOCUMENTS", 7)
    rng, pool = random.Random(seed), ["", " ", *make_texts(150, seed, longest=10)]
    files = {
        f"{folder}/{n}.jsonl": rng.choices(pool, k=rng.choice([0, 1, 9, 200])) for folder in "ab" for n in range(6)
    }
    for name, texts in files.items():
        write_texts(Path(name), texts)
    sources, texts = [{"source": folder, "label": folder} for folder in "ab"], flat(files.values())
    ledger = dedup(sources, exact=True)
    assert texts_left(sources, "list") == list(dict.fromkeys(texts))
    assert (ledger.documents_read, ledger.documents_written) == (len(texts), len(set(texts)))

    owners, losses = {}, {}
    for name, texts in files.items():
        for text in texts:
            if text in owners:
                losses[name[0], owners[text]] = losses.get((name[0], owners[text]), 0) + 1
            owners.setdefault(text, name[0])
    assert {(loss["source"], loss["to"]): loss["num_documents"] for loss in summary()["losses"]} == losses


def test_planted_pairs_are_found_as_often_as_their_similarity_says():
    rng = random.Random(0)
    originals = [random_text(rng, 400) for _ in range(400)]
    near, far = [edited(text, 0.95) for text in originals[:200]], [edited(text, 0.5) for text in originals[200:]]
    write_texts(Path("a.jsonl"), [*originals, *near, *far])
    dedup("a.jsonl")
    left = set(texts_left("a.jsonl", "list"))
    assert left >= set(originals)
    assert len(left & set(near)) <= 5
    assert len(set(far) - left) <= 1


def test_texts_without_words_are_compared_as_they_stand():
    write_texts(Path("a.jsonl"), ["...", "!!!", "...", "", "", "Two words", "two, words!", "two"])
    dedup("a.jsonl")
    assert texts_left("a.jsonl", "list") == ["...", "!!!", "", "Two words", "two"]


def test_a_text_that_is_too_long_for_the_kernel_is_compared_as_it_stands(monkeypatch):
    monkeypatch.setattr(batches, "MAX_DOCUMENT_BYTES", 10)
    write_texts(Path("a.jsonl"), ["a b", "a rather long one", "A rather long one", "a rather long one", "A b"])
    dedup("a.jsonl")
    assert texts_left("a.jsonl", "list") == ["a b", "a rather long one", "A rather long one"]


@pytest.mark.parametrize(
    ("comparing", "scheme", "first_hash", "first_check"),
    [
        (keys.Comparing("exact"), 1, 5726842087568446662, 1497727),
        (keys.Comparing("minhash", "0.8", 5), 1, 16357281847118711001, 929439),
    ],
)
def test_the_keys_of_a_scheme_never_change(comparing, scheme, first_hash, first_check):
    documents = Documents(None, ["a"], np.zeros(1)).with_columns(
        {"text": strings(["One, two, three, four, five, six"])}
    )
    found = comparing.keys(documents)
    assert (comparing.scheme, found.hashes[0, 0], found.checks[0, 0]) == (scheme, first_hash, first_check)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_same_bytes_for_any_workers_memory_and_kills(monkeypatch):
    monkeypatch.setattr(data_files, "UNIT_BYTES", 1)
    for number in range(3):
        write_texts(Path(f"data/{number}.jsonl"), make_texts(30 + number) * 2)
    dedup("data", "plain")
    dedup("data", "parallel", workers=2)
    monkeypatch.setattr(run, "LEAST_KEY_BYTES", 0)
    killed_at("link", 3, lambda: dedup("data", "killed", memory=run.PROCESS_BYTES + run.KERNEL_BYTES + 2000))
    dedup("data", "killed")
    assert contents(Path("parallel")) == contents(Path("killed")) == contents(Path("plain"))


def test_filters_and_steps_run_first_so_that_a_survivor_is_kept():
    rows = [("write to a@b.org", 1), ("write to c@d.org", 5), ("write to e@f.org", 5)]
    write_jsonl(Path("a.jsonl"), [{"text": text, "score": score} for text, score in rows])
    options = {"filters": "score > 2", "steps": "mask_pii"}
    assert dedup("a.jsonl", exact=True, **options).documents_dropped == {"fails score > 2": 1, "duplicate": 1}
    assert ids_left("a.jsonl", "list", **options) == ["a.jsonl/1"]
    assert summary()["largest_clusters"][0]["text"] == "write to email@example.com"


def test_members_of_an_archive_are_told_apart():
    with tarfile.open("pages.tar", "w") as archive:
        for name, text in [("a.txt", b"one"), ("b.txt", b"two"), ("c.txt", b"one"), ("b.txt", b"two")]:
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    dedup("pages.tar", exact=True)
    assert ids_left("pages.tar", "list") == ["pages.tar/a.txt/0", "pages.tar/b.txt/0"]


def test_a_text_build_keeps_its_ids_though_two_of_its_sources_share_them():
    write_texts(Path("x/a.jsonl"), ["skip", "one", "two"])
    write_texts(Path("y/a.jsonl"), ["two", "six", "ten"])
    sources = [{"source": "x", "label": "x"}, {"source": "y", "label": "y"}]
    corpora.build(sources, "clean", tokenizer=None, filters='text != "skip"', workers=1)
    dedup("clean", exact=True)
    assert texts_left("clean", "list") == ["one", "two", "six", "ten"]
    assert pq.read_table("list/clusters")["id"].to_pylist() == ["a.jsonl/2", "a.jsonl/0"]


def test_a_list_among_its_own_inputs_is_not_read_as_data():
    write_texts(Path("data/a.jsonl"), ["one", "one"])
    assert dedup("data", "data/list", exact=True) == dedup("data", "data/list", exact=True)
    assert texts_left("data", "data/list") == ["one"]


def test_a_finished_list_is_checked_against_the_content_of_its_files():
    path = write_texts(Path("a.jsonl"), ["one", "one"])
    dedup(path, exact=True)
    path.touch()
    dedup(path, exact=True)
    with pytest.raises(BuildError, match='method: was "exact", is "minhash"'):
        dedup(path)
    write_texts(path, ["one", "two"])
    with pytest.raises(BuildError, match="made from other files"):
        dedup(path, exact=True)
    assert dedup(path, exact=True, overwrite=True).documents_written == 2


@pytest.mark.parametrize(
    ("options", "method"), [({}, "published"), ({"ngram": 5}, "minhash"), ({"steps": "mask_pii"}, "minhash")]
)
def test_redpajama_is_compared_by_its_published_signatures_where_they_apply(options, method):
    options = {"partition": "head_middle", **options}
    ledger = dedup("redpajama_v2:demo", **options)
    assert summary()["settings"]["method"] == method
    assert ("published" in ledger.facts["compared by"]) == (method == "published")
    options.pop("ngram", None)
    assert len(ids_left("redpajama_v2:demo", "list", **options)) == ledger.documents_written < ledger.documents_read


def test_a_list_from_the_text_covers_the_tail_of_redpajama():
    ledger = dedup("redpajama_v2:demo", exact=True)
    ids = ids_left("redpajama_v2:demo", "list")
    assert len(ids) == ledger.documents_written
    assert any("_tail" in each for each in ids)


def test_a_step_on_the_text_goes_with_published_signatures():
    options = {"partition": "head_middle", "steps": corpora.Filter(lambda row: len(row["text"]) > 600, name="long")}
    ledger = dedup("redpajama_v2:demo", **options)
    assert (summary()["settings"]["method"], set(ledger.documents_dropped)) == (
        "published",
        {"fails long", "near duplicate"},
    )
    assert len(ids_left("redpajama_v2:demo", "list", **options)) == ledger.documents_written


def test_a_skipped_file_leaves_the_rest_usable():
    write_texts(Path("data/a.jsonl"), ["one", "one"])
    Path("data/b.jsonl.gz").write_bytes(b"\x1f\x8b damaged")
    with pytest.warns(CorporaWarning, match="b.jsonl.gz"):
        dedup("data", exact=True, on_error="skip")
    with pytest.warns(CorporaWarning, match="b.jsonl.gz"):
        assert texts_left("data", "list", on_error="skip") == ["one"]


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ("a.jsonl", {"exact": True, "similarity": 0.8}, "do not apply"),
        ("a.jsonl", {"similarity": "high"}, "Valid: 0.7"),
        ("a.jsonl", {"ngram": 0}, "at least 1"),
        ("a.jsonl", {"columns": "text"}, "columns does not apply"),
        ("a.jsonl", {"similarty": 0.8}, "Did you mean 'similarity'"),
        (["a.jsonl", {"source": "a.jsonl"}], {}, "duplicates of themselves"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(sources, options, message):
    write_texts(Path("a.jsonl"), ["one"])
    with pytest.raises(OptionError, match=message):
        dedup(sources, **options)
    assert not Path("list").exists()


def test_the_command_shows_who_lost_to_whom_and_the_largest_clusters():
    write_texts(Path("web/a.jsonl"), ["Two", "\x1b[2JAccept\ncookies", "Two"])
    write_texts(Path("news/a.jsonl"), ["\x1b[2JAccept\ncookies"] * 3)
    Path("sources.json").write_text(json.dumps([{"source": name, "label": name} for name in ("web", "news")]))
    printed = command.corpora("dedup", "--sources", "sources.json", "--exact", "--out", "list").stdout
    assert printed.split("compared by: the exact bytes of the text\n")[1].splitlines() == [
        "",
        "Documents that each source lost:",
        "  1  web to itself",
        "  3  news to web",
        "",
        "The largest clusters, and their survivors:",
        "  4  web: a.jsonl/1  \\x1b[2JAccept cookies",
        "  2  web: a.jsonl/0  Two",
    ]


def test_stages_and_lists_survive_the_trip_to_another_machine(monkeypatch):
    run_here = LocalExecutor.run
    monkeypatch.setattr(LocalExecutor, "run", lambda self, stage, tasks: run_here(self, loads(dumps(stage)), tasks))
    write_texts(Path("a.jsonl"), ["one", "ONE", "two"])
    steps = corpora.Map(lambda row: {"text": row["text"].lower()})
    dedup("a.jsonl", exact=True, steps=steps)
    assert (
        corpora.build("a.jsonl", "out", tokenizer=None, steps=steps, exclude="list", workers=1).documents_written == 2
    )
