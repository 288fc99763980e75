"""Applying a drop list."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from kit.mirrors import ids_of, load
from kit.signatures import TAGS, brute_force, clusters_in, dedup, minhash_path, survivors, write_signed_mirror

import corpora
from corpora.core.errors import BuildError, CorporaWarning, OptionError

EVERYTHING = {"snapshots": None, "languages": None}
RULE = "ccnet_perplexity < 300"


@pytest.fixture
def mirror(tmp_path):
    """A mirror, each id's bands, and a folder for a drop list."""
    return tmp_path / "mirror", write_signed_mirror(tmp_path / "mirror")[1], tmp_path / "drop"


@pytest.mark.filterwarnings("error::corpora.CorporaWarning")
@pytest.mark.builders
def test_one_document_of_each_cluster_stays_and_the_others_are_counted(mirror):
    root, bands, out = mirror
    dedup(root, out)
    dataset = load(root, exclude=out, **EVERYTHING)
    assert ids_of(dataset) == survivors(bands)
    assert corpora.ledger(dataset).documents_dropped == {"near duplicate": len(bands) - len(dataset)}
    assert ids_of(load(root, exclude=out, streaming=True, columns="doc_id", **EVERYTHING)) == survivors(bands)


def test_version_1_stays_readable(mirror):
    """`version_1` is what the first release made of this mirror. It must never be made again."""
    root, bands, _ = mirror
    folder, options = Path(__file__).parent / "version_1", {"dedup": True, "filters": RULE, **EVERYTHING}
    taking_part = {each: bands[each] for each in ids_of(load(root, **options))}
    assert ids_of(load(root, exclude=folder, **options)) == survivors(taking_part)
    assert clusters_in(folder) == brute_force(taking_part) != {}


@pytest.mark.builders
def test_the_content_of_a_list_decides_the_cache_and_its_path_does_not(mirror, tmp_path):
    root, _, out = mirror
    dedup(root, out)
    first = load(root, exclude=out, **EVERYTHING)
    moved = shutil.copytree(out, tmp_path / "moved")
    assert load(root, exclude=moved, **EVERYTHING).cache_files == first.cache_files
    _, bands = write_signed_mirror(tmp_path / "other", seed=1)
    dedup(tmp_path / "other", out, overwrite=True)
    assert ids_of(load(root, exclude=out, **EVERYTHING)) == survivors(bands) != ids_of(first)


def test_a_build_records_the_content_and_not_the_path(mirror, tmp_path):
    root, bands, out = mirror
    summary = dedup(root, out)
    corpora.build("redpajama_v2", tmp_path / "build", data_dir=root, partition="head_middle", exclude=out, workers=1)
    manifest = (tmp_path / "build/manifest.json").read_text()
    assert summary.content_digest in manifest
    assert str(tmp_path) not in manifest + (out / "dedup.json").read_text()
    assert json.loads(manifest)["ledger"]["documents_written"] == len(survivors(bands))


def test_a_shard_reads_only_its_own_part(mirror):
    root, bands, out = mirror
    dedup(root, out)
    shutil.rmtree(out / "clusters")
    for number in (0, 2):
        (out / f"drop/part-0000{number}.parquet").unlink()
    assert pq.ParquetFile(out / "drop/part-00001.parquet").num_row_groups == 3
    with pytest.warns(CorporaWarning, match="covers 7 shards, of which 2 are selected"):
        dataset = load(root, exclude=out, shards=3)
    assert ids_of(dataset) == [each for each in survivors(bands) if "/0003/" in each]


@pytest.mark.parametrize("options", [{}, {"streaming": True}, EVERYTHING | {"num_shards": 1}])
def test_shards_that_it_does_not_cover_are_refused(mirror, options):
    root, _, out = mirror
    dedup(root, out, languages="en", shards=[0, 3])
    with pytest.raises(OptionError, match=r"does not cover .* such as (2023-06/0001/en|2023-14/0000/de)_head"):
        load(root, exclude=out, **options)


def test_it_needs_the_filters_that_it_was_made_with(mirror):
    root, _, out = mirror
    made = dedup(root, out, filters=[RULE, "ccnet_nlines > 1"], dedup=True)
    with pytest.raises(OptionError, match=f"made with the filter '{RULE}'"):
        load(root, exclude=out, filters=["ccnet_perplexity < 301", "ccnet_nlines > 1"], dedup=True)
    with pytest.raises(OptionError, match="made with dedup=True"):
        load(root, exclude=out, filters=[RULE, "ccnet_nlines > 1"])
    respelt = ["1<ccnet_nlines", "ccnet_perplexity<3e2"]
    assert len(load(root, exclude=out, filters=respelt, dedup=True, **EVERYTHING)) == made.ledger["documents_written"]
    with pytest.warns(CorporaWarning, match="made with fewer filters"):
        load(root, exclude=out, filters=[*respelt, "ccnet_nlines > 2"], dedup=True, **EVERYTHING)


def test_the_tail_is_refused(mirror):
    root, _, out = mirror
    dedup(root, out)
    with pytest.raises(OptionError, match="tail has no"):
        load(root, exclude=out, partition="tail")


@pytest.mark.filterwarnings("ignore:(Skipped|Files were skipped)")
def test_documents_of_a_skipped_file_are_kept_and_counted(mirror):
    root, _, out = mirror
    minhash_path(root).unlink()
    dedup(root, out, on_error="skip")
    with pytest.warns(CorporaWarning, match=f"{TAGS[1]} from row 0 on are kept unchecked"):
        dataset = load(root, exclude=out, **EVERYTHING)
    assert sum(each.startswith(TAGS[1]) for each in ids_of(dataset)) == 12
    assert corpora.ledger(dataset).notes == {"documents not checked for near duplicates": 12}


def flip_a_row(out):
    path = out / "drop/part-00000.parquet"
    column, data = pq.read_metadata(path).row_group(0).column(2), bytearray(path.read_bytes())
    data[column.data_page_offset + column.total_compressed_size - 2] ^= 1
    path.write_bytes(data)


def edit_summary(**changes):
    def edit(out):
        path = out / "dedup.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "is not a drop list"),
        (lambda out: (out / "dedup.json").rename(out / ".corpora-work"), "is unfinished"),
        (lambda out: (out / "dedup.json").write_text("{"), "dedup.json is damaged"),
        (edit_summary(format_version=3), "format_version 3"),
        (edit_summary(parts=[]), "dedup.json is damaged"),
        (edit_summary(files=None), "dedup.json is damaged"),
        (lambda out: (out / "files.json").write_text("[]"), "files.json is missing or damaged"),
        (lambda out: (out / "drop/part-00001.parquet").unlink(), "part-00001.parquet is missing"),
        (lambda out: shutil.copy(out / "drop/part-00000.parquet", out / "drop/part-00001.parquet"), "part-00001"),
        (flip_a_row, "part-00000.parquet is missing or damaged"),
    ],
)
def test_a_damaged_list_is_refused_even_when_skipping(mirror, damage, message):
    root, _, out = mirror
    dedup(root, out)
    damage(out)
    with pytest.raises(BuildError, match=message):
        load(root, exclude=out, on_error="skip", **EVERYTHING)
