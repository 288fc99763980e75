import itertools
import os
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from kit.builds import documents_of, files_of, manifest_of, table_of
from kit.command import corpora as command
from kit.inputs import make_texts, write_texts
from kit.killing import killed_at
from kit.token_files import patch, write_llmc

import corpora
from corpora import BuildError, CorporaWarning, InputChanged, OptionError, TokenLoader
from corpora.export.publish import of_build
from corpora.mixing import shards
from corpora.token_files.conversion import convert
from corpora.token_files.manifest import read_manifest
from corpora.token_files.verification import verify
from corpora.tokenization.tokenizer import load_tokenizer

OUT = Path("out")
SMALL = {"shard_size": 8000, "workers": 1}


@pytest.fixture
def build(small):
    def build(name, texts, **options):
        source = write_texts(Path(f"{Path(name).name}.jsonl"), texts)
        corpora.build(str(source), name, **{"tokenizer": small, "shard_size": 5000, "workers": 1, **options})
        return Path(name)

    return build


@pytest.fixture
def pair(build):
    return build("web", make_texts(500, longest=30)), build("code", make_texts(60, seed=1, longest=30), format="llmc")


def stored(build):
    """Each document's file, row and ids, in order."""
    return [
        (row["file"], row["row"], tuple(ids)) for row, ids in zip(table_of(build), documents_of(build), strict=True)
    ]


def size(build):
    return manifest_of(build)["ledger"]["tokens_written"]


def tokens_by_file(rows):
    return sum((Counter({row["file"]: row["length"]}) for row in rows), Counter())


@pytest.mark.parametrize("formats", list(itertools.permutations(["megatron", "llmc", "parquet"])))
def test_without_weights_each_document_comes_once(formats, build):
    builds = [build(name, make_texts(150, seed, 30), format=formats[seed]) for seed, name in enumerate("ab")]
    ledger = corpora.mix(builds, OUT, format=formats[2], **SMALL)
    before = stored(builds[0]) + stored(builds[1])
    assert sorted(stored(OUT)) == sorted(before) and stored(OUT) != before
    assert (ledger.documents_read, ledger.documents_written, ledger.documents_dropped) == (300, 300, {})
    assert {(row["source"], row["file"]) for row in table_of(OUT)} == {("a/files", "a.jsonl"), ("b/files", "b.jsonl")}
    assert not verify(OUT).problems


@pytest.mark.parametrize("seed", range(8))
def test_every_shard_has_the_shares_and_epochs_are_whole(seed, pair, monkeypatch):
    rng, (web, code) = random.Random(seed), pair
    monkeypatch.setattr(shards, "WINDOW_DOCUMENTS", rng.choice([3, 50, 10_000]))
    monkeypatch.setattr(shards, "BATCH_TOKENS", rng.choice([10, 1000]))
    share, total = rng.uniform(0.1, 0.9), rng.randrange(20_000, 60_000)
    ledger = corpora.mix({web: share, code: 1 - share}, OUT, tokens=total, seed=seed, **SMALL)
    rows = table_of(OUT)
    longest, rest = max(row["length"] for row in rows), iter(rows)
    assert total <= ledger.tokens_written < total + 2 * longest
    for shard in manifest_of(OUT)["shards"]:
        own = tokens_by_file(itertools.islice(rest, shard["num_documents"]))
        assert abs(own["web.jsonl"] - share * shard["num_tokens"]) <= longest
    for each in pair:
        documents = stored(each)
        mixed = [document for document in stored(OUT) if document[0] == documents[0][0]]
        epochs = [mixed[first : first + len(documents)] for first in range(0, len(mixed), len(documents))]
        assert all(len(set(epoch)) == len(epoch) and set(epoch) <= set(documents) for epoch in epochs)
        assert len(set(map(tuple, epochs))) == len(epochs)
    repeats = len(rows) - len(set(stored(OUT)))
    assert ledger.notes.get("documents repeated", 0) == repeats
    assert ledger.documents_dropped.get("not needed for the mix", 0) == 560 - len(set(stored(OUT)))
    assert not verify(OUT).problems


def test_the_order_is_the_loaders_whatever_the_shards(pair):
    web, code = pair
    corpora.mix({web: 2, code: 1}, OUT, tokens=30_000, seed=5, **SMALL)
    corpora.mix({web: 2, code: 1}, "other", tokens=30_000, seed=5, format="parquet", shard_size=3111, workers=1)
    assert stored(OUT) == stored(Path("other"))
    ids = [token for file, _, ids in stored(OUT) if file == "web.jsonl" for token in ids]
    assert ids[:4096] == TokenLoader(web, 64, 64, seed=5)[0]["input_ids"].ravel().tolist()


def test_the_interleaving_never_changes(build):
    builds = {build("a", ["x"] * 6): 2, build("b", ["x y z"] * 3): 1}
    corpora.mix(builds, OUT, tokens=3 * size(Path("b")), workers=1)
    assert "".join(f"{file[0]}{row}" for file, row, _ in stored(OUT)) == "a2b2a4a0a3a1a5a0b1a2a3a1a5a4a4b0a0a2a5a3a1"


def test_without_tokens_it_ends_with_the_first_epoch_or_cap(pair):
    web, code = pair
    for epochs in (None, 2):
        corpora.mix({web: 1, code: 1}, OUT, max_epochs=epochs, overwrite=True, **SMALL)
        counts = tokens_by_file(table_of(OUT))
        assert counts["code.jsonl"] == (epochs or 1) * size(code)
        assert abs(counts["web.jsonl"] - counts["code.jsonl"]) < 300


def test_a_capped_build_is_spread_over_all_shards(pair):
    web, code = pair
    with pytest.warns(CorporaWarning, match="keeps code below the share"):
        corpora.mix({web: 1, code: 1}, OUT, tokens=8 * size(code), max_epochs={"code": 2}, **SMALL)
    rows = table_of(OUT)
    assert tokens_by_file(rows)["code.jsonl"] == 2 * size(code)
    last = tokens_by_file(rows[len(rows) // 2 :])
    assert last["code.jsonl"] / last.total() == pytest.approx(0.25, abs=0.02)
    with pytest.warns(CorporaWarning, match="smaller than the 1,000,000,000 asked for"):
        assert corpora.mix(pair, "all", tokens="1B", max_epochs=1, **SMALL).documents_written == 560


def test_documents_longer_than_a_shard_leave_no_empty_shard(build):
    corpora.mix(build("long", ["word " * 900, "a", "other " * 700]), OUT, shard_size=100, workers=1)
    assert sorted(stored(OUT)) == stored(Path("long"))
    assert not verify(OUT).problems


@pytest.mark.parametrize("number", [1, 5, 12, 20, 27])
def test_workers_and_crashes_change_nothing(number, pair):
    options = {"sources": dict.fromkeys(pair, 1), "tokens": 40_000, "shard_size": 8000}
    corpora.mix(out="whole", workers=2, **options)
    killed_at("fsync", number, lambda: corpora.mix(out=OUT, workers=1, **options))
    assert not (OUT / "manifest.json").exists()
    finished = {path: path.stat().st_mtime_ns for path in sorted(OUT.glob("*.idx"))[:-1]}
    corpora.mix(out=OUT, workers=1, **options)
    assert files_of(OUT) == files_of(Path("whole"))
    assert all(path.stat().st_mtime_ns == time for path, time in finished.items())


def test_a_damaged_shard_is_made_again_alone(pair):
    corpora.mix(pair, OUT, **SMALL)
    whole, time = files_of(OUT), (OUT / "shard-00000.bin").stat().st_mtime_ns
    patch(OUT / "shard-00001.bin", 10, b"\xff")
    with pytest.warns(CorporaWarning, match="shard-00001 is damaged"):
        corpora.mix(pair, OUT, **SMALL)
    assert files_of(OUT) == whole and (OUT / "shard-00000.bin").stat().st_mtime_ns == time


def test_other_inputs_or_settings_are_refused(pair, build):
    corpora.mix(pair, OUT, **SMALL)
    with pytest.raises(BuildError, match="seed: was 0, is 1"):
        corpora.mix(pair, OUT, seed=1, **SMALL)
    with pytest.raises(BuildError, match="other settings"):
        build("out", ["text"])
    build("code", ["other text"], overwrite=True)
    with pytest.raises(BuildError, match="input code: it is not"):
        corpora.mix(pair, OUT, **SMALL)
    (OUT / "notes.txt").write_text("mine")
    assert corpora.mix(pair, OUT, overwrite=True, **SMALL).documents_written == 501
    assert (OUT / "notes.txt").read_text() == "mine" and not verify(OUT).problems


@pytest.mark.parametrize("name", ["shard-00001.bin", "documents/shard-00001.parquet"])
def test_a_damaged_input_is_refused_also_on_resuming(name, pair):
    killed_at("link", 4, lambda: corpora.mix(pair, OUT, **SMALL))
    patch(pair[0] / name, 10, b"\xff")
    with pytest.raises(BuildError, match=f"web/{name} has changed"):
        corpora.mix(pair, OUT, **SMALL)


def test_an_input_that_changes_meanwhile_is_refused(pair, monkeypatch):
    run = shards.Mixing.run
    monkeypatch.setattr(shards.Mixing, "run", lambda *args: (run(*args), patch("web/shard-00000.bin", 10, b"\xff")))
    with pytest.raises(InputChanged, match=r"web/shard-00000\.bin"):
        corpora.mix(pair, OUT, **SMALL)


def test_nothing_but_its_own_files_is_replaced(pair, build):
    with pytest.warns(CorporaWarning, match="Only the train split"):
        corpora.mix(build("split", make_texts(40), validation=0.3), "trained", **SMALL)
        assert sorted(stored(Path("trained"))) == stored(Path("split/train"))
        os.symlink("web", "link")
        for source, out in (("web", "web"), ("web", "link"), ("split", "split"), ("split", "split/train")):
            with pytest.raises(OptionError, match="which is being mixed"):
                corpora.mix(source, out, overwrite=True)
    OUT.mkdir()
    (OUT / "shard-00000.bin").write_text("mine")
    with pytest.raises(BuildError, match="in the way"):
        corpora.mix(pair, OUT, overwrite=True)
    corpora.mix("split/validation", "held", **SMALL)
    assert manifest_of(Path("held"))["sources"][0]["split"] == "validation"


def test_builds_that_do_not_fit_are_refused(pair, build, small):
    tokenizer = load_tokenizer(small)
    write_llmc(Path("plain.bin"), np.array([tokenizer.eos_id, 1, 2, tokenizer.eos_id, 3]))
    convert("plain.bin", "adopted", format="parquet", tokenizer=tokenizer)
    convert("plain.bin", "unknown", format="parquet", eos_id=tokenizer.eos_id)
    build("gpt2", ["text"], tokenizer="openai-community/gpt2")
    build("before", ["text"], eos="before")
    problems = {
        "gpt2": "different tokenizers",
        "before": "web has eos=after .* before has eos=before",
        "adopted": "adopted has eos=before",
        "unknown": "records no tokenizer",
        "plain.bin": "is not a build",
        "nowhere": "does not exist",
        "./web": "named twice",
    }
    for name, message in problems.items():
        with pytest.raises(OptionError, match=message):
            corpora.mix(["web", name], OUT)
    for options in ({"tokens": 0}, {"tokens": "1000T"}, {"max_epochs": 0}, {"format": "npy"}, {"token": 5}):
        with pytest.raises(OptionError):
            corpora.mix(pair, OUT, **options)
    assert not OUT.exists()


def test_a_mix_is_traced_and_mixed_again(pair):
    corpora.mix(pair, OUT, **SMALL)
    loader = TokenLoader(OUT, 32, 4)
    span = loader.trace(3)[0]
    assert 3 in loader.find(span.doc_id)
    corpora.mix([OUT, "web"], "again", **SMALL)
    assert Counter(row["source"] for row in table_of(Path("again"))) == {
        "web/files": 500,
        "code/files": 60,
        "files": 500,
    }


@pytest.mark.parametrize("executor", ["local", "slurm"])
def test_the_command_prints_its_plan(executor, pair):
    if executor == "slurm" and "CORPORA_TEST_SLURM" not in os.environ:
        pytest.skip("needs .ci/with-slurm")
    flags = ["--tokens", "20K", "--shard-size", "8K", "--executor", executor, "--out", OUT]
    lines = command("mix", "web=3", "code", *flags).stdout.splitlines()
    assert lines[2].split()[:4] == ["code", "25.0%", "5,000", f"{5000 / size(pair[1]):.2f}"]
    corpora.mix({"web": 3, "code": 1}, "same", tokens=20_000, **SMALL)
    assert files_of(OUT) == files_of(Path("same"))


def test_each_source_keeps_its_credit_and_gets_a_ledger(pair, small):
    corpora.build(["redpajama_v2:demo", "code.jsonl"], "both", tokenizer=small, workers=1)
    ledger = corpora.mix({"both": 1, "web": 1}, OUT, tokens=3 * size(Path("both")), **SMALL)
    mixed, both = read_manifest(OUT), read_manifest("both")
    assert mixed.sources[0] == both.sources[0] and mixed.sources[0].credit["title"] in of_build(OUT, "a/b").card
    ledgers, rows = mixed.counts_by_source(), table_of(OUT)
    assert {name: each.documents_written for name, each in ledgers.items()} == Counter(row["source"] for row in rows)
    distinct = {(row["source"], row["file"], row["row"]) for row in rows}
    assert ledger.notes["documents repeated"] == len(rows) - len(distinct)
    assert not verify(OUT).problems
