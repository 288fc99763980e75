"""From signatures to a drop list."""

import json
import multiprocessing
import os
import random
import signal
import sys
from pickle import dumps, loads

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kit.command import corpora, run
from kit.mirrors import path_of, write_list, write_mirror
from kit.server import serve
from kit.signatures import (
    SHAPES,
    TAGS,
    brute_force,
    clusters_in,
    contents,
    dedup,
    minhash_path,
    survivors,
    write_signatures,
    write_signed_mirror,
)

from corpora.core.accounting import Ledger, imbalances
from corpora.core.errors import BuildError, CorporaWarning, DataError, OptionError
from corpora.deduplication import join
from corpora.deduplication import run as running
from corpora.deduplication.scan import Scan
from corpora.jobs.executors import LocalExecutor
from redpajama_v2 import minhash as signatures


@pytest.fixture
def root(tmp_path):
    return tmp_path / "mirror"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "drop list"


def without(bands, tag):
    return {each: value for each, value in bands.items() if not each.startswith(tag)}


@pytest.mark.parametrize(("seed", "similarity"), list(enumerate(SHAPES)))
def test_clusters_equal_brute_force(root, out, seed, similarity):
    _, bands = write_signed_mirror(root, seed, similarity, size=40)
    summary, expected = dedup(root, out, similarity=similarity), brute_force(bands)
    assert clusters_in(out) == expected
    assert summary.num_clusters == len(set(expected.values())) > 2
    ledger = Ledger(**summary.ledger)
    assert (ledger.documents_read, ledger.documents_written) == (len(bands), len(survivors(bands)))
    assert ledger.notes == {"documents too short to sign": list(bands.values()).count(None)}
    assert not imbalances(ledger)


@pytest.mark.parametrize(
    ("spare_bytes", "records_per_task", "workers"), [(600, 10**6, 1), (5000, 30, 1), (10**9, 50, 2)]
)
def test_same_bytes_for_any_memory_partitions_and_workers(
    root, tmp_path, monkeypatch, spare_bytes, records_per_task, workers
):
    write_signed_mirror(root)
    dedup(root, tmp_path / "plain", snapshots=["2023-14", "2023-06"])
    monkeypatch.setattr(running, "LEAST_KEY_BYTES", 0)
    monkeypatch.setattr(join, "_RECORDS_PER_TASK", records_per_task)
    monkeypatch.setattr(signatures, "_BATCH_BYTES", 5 * 468)
    dedup(root, tmp_path / "other", memory=running.PROCESS_BYTES + spare_bytes, workers=workers)
    assert contents(tmp_path / "other") == contents(tmp_path / "plain")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_same_bytes_after_kills_in_every_stage(root, tmp_path, out):
    write_signed_mirror(root)
    dedup(root, tmp_path / "plain")

    def die_after(num_renames, memory):
        replace, left = os.replace, list(range(num_renames))
        os.replace = lambda *paths: (left.pop(), replace(*paths)) if left else os.kill(os.getpid(), signal.SIGKILL)
        running.LEAST_KEY_BYTES = 0
        dedup(root, out, memory=memory)

    for attempt in range(60):  # an output task takes up to seven renames, with those of its receipts
        memory = running.PROCESS_BYTES + [10**8, 4000][attempt % 2]
        process = multiprocessing.get_context("fork").Process(
            target=die_after, args=[[2, 3, 2, 7][attempt % 4], memory]
        )
        process.start()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            break
    assert (process.exitcode, attempt > 8) == (0, True)
    assert contents(out) == contents(tmp_path / "plain")
    assert [path.name for path in out.rglob(".*")] in ([], [".corpora-lock"])


@pytest.mark.parametrize(
    "options",
    [{"filters": "ccnet_perplexity < 300"}, {"dedup": True}, {"dedup": True, "filters": "ccnet_perplexity < 300"}],
)
def test_only_documents_that_pass_take_part(root, out, options):
    rows, bands = write_signed_mirror(root, size=30)
    for row in rows:
        signals = row["quality_signals"]
        is_poor = not (signals["ccnet_perplexity"][0][2] or 300) < 300
        if ("filters" in options and is_poor) or ("dedup" in options and signals["is_duplicate"]):
            del bands[row["doc_id"]]
    for tag in TAGS:
        path_of(root, "documents", tag).write_bytes(b"never read")
    ledger = Ledger(**dedup(root, out, **options).ledger)
    assert clusters_in(out) == brute_force(bands)
    assert (ledger.documents_read, ledger.documents_written) == (len(rows), len(survivors(bands)))
    assert not imbalances(ledger)


def rewrite(change):
    def damage(path):
        table = pq.read_table(path)
        rows = table.to_pylist()
        change(rows[-1], rows[0])
        pq.write_table(pa.Table.from_pylist(rows, table.schema), path, row_group_size=4)

    return damage


DAMAGE = {
    "does not exist": lambda path: path.unlink(),
    "is cut": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "has no column": lambda path: pq.write_table(pq.read_table(path, columns=["id", "id_int"]), path),
    "twice": rewrite(lambda last, first: last.update(id=first["id"])),
    "it has the id": rewrite(lambda last, _: last.update(id=last["id"].replace("/0000/", "/0009/"))),
    "is null": rewrite(lambda last, _: last.update(id_int=None)),
    "is not 9 bands": rewrite(lambda last, _: last.update({"signature_sim0.8": 8 * [bytes(52)]})),
    "of 52 bytes": rewrite(lambda last, _: last.update({"signature_sim0.8": [*8 * [bytes(52)], None]})),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_file_is_named_or_skipped_whole(root, out, monkeypatch, cause):
    monkeypatch.setattr(signatures, "_BATCH_BYTES", 4 * 468)  # so that some of it is filed before the damage shows
    _, bands = write_signed_mirror(root)
    DAMAGE[cause](minhash_path(root))
    with pytest.raises(DataError, match=f"{minhash_path(root)}.*{cause}"):
        dedup(root, out)
    with pytest.warns(CorporaWarning, match=TAGS[1]):
        ledger = Ledger(**dedup(root, out, on_error="skip").ledger)
    assert clusters_in(out) == brute_force(without(bands, TAGS[1]))
    assert list(ledger.skipped) == [f"minhash/{TAGS[1]}.minhash.parquet"]
    assert ledger.notes["documents not checked for near duplicates"] == 12
    assert ledger.documents_written == len(survivors(without(bands, TAGS[1]))) + 12
    assert not imbalances(ledger)


def test_fetching_a_file_again_repeats_only_its_task(root, out, monkeypatch):
    _, bands = write_signed_mirror(root)
    whole = minhash_path(root, TAGS[-1]).read_bytes()
    minhash_path(root, TAGS[-1]).write_bytes(whole[:50])
    with pytest.raises(DataError):
        dedup(root, out)
    minhash_path(root, TAGS[-1]).write_bytes(whole)
    tasks, scan = [], Scan.run
    monkeypatch.setattr(Scan, "run", lambda stage, task: (tasks.append(task), scan(stage, task)))
    dedup(root, out)
    assert tasks == [2]
    assert clusters_in(out) == brute_force(bands)


def test_a_shard_whose_documents_are_missing_holds_no_survivor(root, out):
    _, bands = write_signed_mirror(root)
    write_list(root, "urls/missing-documents.txt", [f"https://host.example/documents/{TAGS[1]}.json.gz"])
    with pytest.warns(CorporaWarning, match=TAGS[1]):
        dedup(root, out)
    assert clusters_in(out) == brute_force(without(bands, TAGS[1]))


def test_files_that_are_empty_unsigned_or_rewritten_with_wide_types(root, out):
    _, bands = write_signed_mirror(root)
    bands |= {each: None for each in bands if each.startswith(TAGS[0])}
    write_signatures(root, bands)
    pq.write_table(pq.read_table(minhash_path(root)).slice(0, 0), minhash_path(root))
    table = pq.read_table(minhash_path(root, TAGS[2]))
    wide = [pa.large_string(), pa.large_string(), pa.uint64(), pa.large_list(pa.large_binary())]
    pq.write_table(table.cast(pa.schema(zip(table.column_names, wide, strict=True))), minhash_path(root, TAGS[2]))
    dedup(root, out)
    assert clusters_in(out) == brute_force(without(bands, TAGS[1]))


def test_rows_that_a_file_leaves_out_are_counted(root, out):
    _, bands = write_signed_mirror(root)
    del bands[f"{TAGS[0]}.json.gz/0"], bands[f"{TAGS[1]}.json.gz/5"]
    write_signatures(root, bands)
    with pytest.warns(CorporaWarning, match="leave out 2 rows"):
        summary = dedup(root, out)
    assert summary.ledger["notes"]["rows left out of their signatures file"] == 2
    assert clusters_in(out) == brute_force(bands)


def test_a_remote_out_is_refused(tmp_path):
    with pytest.raises(OptionError, match="must be a local folder"):
        dedup(tmp_path, "memory://bucket/near")
    assert not os.listdir()


def test_no_signed_document_at_all(root, out):
    _, bands = write_signed_mirror(root)
    write_signatures(root, dict.fromkeys(bands))
    assert dedup(root, out).ledger["documents_written"] == len(bands)
    assert clusters_in(out) == {}


def test_over_http_only_signatures_are_fetched(root, out):
    _, bands = write_signed_mirror(root, tags=TAGS[:4])
    with serve(root) as server:
        dedup(server.url, out, snapshots="2023-06", languages="en", num_shards=2)
    assert clusters_in(out) == brute_force(bands)
    assert {name.partition("/")[0] for name, _ in server.requests} == {"minhash", "listings", "urls"}


def test_a_remote_signatures_file_takes_few_requests(root, out):
    write_mirror(root, TAGS[:1], 1)
    rng = random.Random(0)
    ids = [f"{TAGS[0]}.json.gz/{row}" for row in range(12_000)]
    write_signatures(root, {each: [rng.randbytes(52) for _ in range(9)] for each in ids})
    path = minhash_path(root, TAGS[0])
    table = pq.read_table(path)
    pq.write_table(table.append_column("signature_sim0.7", table["signature_sim0.8"]), path, row_group_size=1000)
    write_signatures(root, {f"{TAGS[1]}.json.gz/0": None})
    with serve(root) as server:
        dedup(server.url, out, snapshots="2023-06", languages="en", num_shards=1)
    assert sum(name.endswith(path.name) for name, _ in server.requests) <= 16  # about one for each of 12 row groups


def test_the_largest_clusters_show_text_that_is_on_this_machine(root, out):
    rows, _ = write_signed_mirror(root)
    texts = {row["doc_id"]: " ".join(row["raw_content"].split()) for row in rows}
    largest = dedup(root, out).largest_clusters
    assert len(largest) > 2
    assert all(each.text and texts[each.doc_id].startswith(each.text) for each in largest)
    (root / "documents" / largest[0].doc_id.rpartition("/")[0]).write_bytes(b"damaged")
    assert dedup(root, out, overwrite=True).largest_clusters[0].text is None


def test_a_large_download_must_be_allowed(tmp_path, out):
    flags = ["redpajama", "dedup", "--snapshots", "2023-06", "--similarity", 0.8, "--workers", 1, "--out", out]
    with serve(tmp_path) as server:
        assert "about 185 GB" in corpora(*flags, "--data-dir", server.url, ok=False).stderr
        assert not out.exists()
        assert "does not exist" in corpora(*flags, "--data-dir", server.url, "--allow-large", ok=False).stderr


def test_a_finished_folder_is_kept_repaired_or_refused(root, out):
    write_signed_mirror(root)
    dedup(root, out)
    (out / "notes.txt").write_text("mine")
    before, time = contents(out), (out / "dedup.json").stat().st_mtime_ns
    dedup(root, out, memory=300 * 10**6)
    assert (out / "dedup.json").stat().st_mtime_ns == time
    (out / "clusters/part-00001.parquet").write_bytes(b"")
    with pytest.warns(CorporaWarning, match="made again"):
        dedup(root, out)
    with pytest.raises(BuildError, match="dedup: was null, is true"):
        dedup(root, out, dedup=True)
    _, bands = write_signed_mirror(root, seed=1, tags=TAGS)
    with pytest.raises(BuildError, match="made from other files"):
        dedup(root, out)
    assert contents(out) == before
    dedup(root, out, overwrite=True, num_shards=1, languages="en")
    assert clusters_in(out) == brute_force({each: bands[each] for each in bands if each.startswith("2023-06/0000")})
    assert (out / "notes.txt").read_text() == "mine"


def test_too_little_memory_for_the_components_keeps_the_scan(root, out, monkeypatch):
    _, bands = write_signed_mirror(root)
    monkeypatch.setattr(running, "bytes_needed", lambda *_: 2 * 10**9)
    with pytest.raises(BuildError, match="needs --memory 2190MB"):
        dedup(root, out)
    monkeypatch.delattr(Scan, "run")
    dedup(root, out, memory=2190 * 10**6)
    assert clusters_in(out) == brute_force(bands)


def test_workers_are_limited_to_what_fits(root, out):
    write_signed_mirror(root)
    with pytest.warns(CorporaWarning, match="room for 2 of the 8 workers"):
        dedup(root, out, memory=600 * 10**6, workers=8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"partition": "tail"}, "tail has no .* signatures"),
        ({"similarity": 0.85}, "Valid: 0.7, 0.8, 0.9, 1.0"),
        ({"memory": 1000}, "at least 200MB"),
        ({}, "no minhash/ folder"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(root, out, options, message):
    for folder in ("documents", *(["minhash"] if options else [])):
        (root / folder).mkdir(parents=True)
    with pytest.raises(OptionError, match=message):
        dedup(root, out, **options)
    assert not out.exists()


def test_a_filter_that_passes_nothing_is_an_error(root, out):
    write_signed_mirror(root)
    with pytest.raises(DataError, match="all 84 documents were dropped"):
        dedup(root, out, filters="ccnet_perplexity < 0")


def test_the_command_on_the_demo_stays_light(out):
    flags = ["--name", "demo", "--similarity", "0.8", "--filter", "gopher", "--dedup", "--memory", "0.5GiB", "--json"]
    python = [sys.executable, "-X", "importtime", "-c", "from corpora.cli.main import main; main()"]
    done = run(*python, "redpajama", "dedup", *flags, "--out", out, "--workers", 1)
    counts = json.loads(done.stdout)
    assert {"fails 50 <= rps_doc_word_count <= 100000", "duplicate", "near duplicate"} < set(
        counts["documents_dropped"]
    )
    assert counts["num_clusters"] > 3
    assert "only head and middle are read" in done.stderr
    assert not {"pandas", "datasets", "torch", "numba"} & {
        line.rpartition("|")[2].strip() for line in done.stderr.splitlines()
    }


def test_a_size_without_a_number_is_a_usage_error(out):
    done = corpora("redpajama", "dedup", "--similarity", 0.8, "--memory", "lots", "--out", out, ok=False)
    assert "is not a size such as" in done.stderr


def test_stages_survive_the_trip_to_another_machine(root, out, monkeypatch):
    _, bands = write_signed_mirror(root)
    run_here = LocalExecutor.run
    monkeypatch.setattr(LocalExecutor, "run", lambda self, stage, tasks: run_here(self, loads(dumps(stage)), tasks))
    dedup(root, out)
    assert clusters_in(out) == brute_force(bands)
