"""Deduplication removes or replaces only the files that a record proves to be its own."""

import json
import shutil
from pathlib import Path

import pytest
from kit.inputs import flat
from kit.killing import killed_at
from kit.mirrors import path_of
from kit.signatures import TAGS, contents, dedup, minhash_path, write_signed_mirror

from corpora.core.errors import BuildError
from corpora.core.options import digest

ROOT, OUT = Path("mirror"), Path("out")
VERSION_1 = Path(__file__).parents[1] / "redpajama/dedup/version_1"
MADE_WITH = {"dedup": True, "filters": "ccnet_perplexity < 300"}
SIDES = ("signals", "duplicates")


@pytest.fixture(autouse=True)
def mirror(empty_working_folder):
    write_signed_mirror(ROOT)


@pytest.mark.parametrize(
    ("state", "name"),
    [
        ("new", "dedup.json"),
        ("new", "drop/part-00000.parquet"),
        ("unfinished", "dedup.json"),
        ("unfinished", "clusters/part-00099.parquet"),
        ("finished", "drop/part-00099.parquet"),
    ],
)
def test_a_users_file_with_one_of_our_names_stays(state, name):
    if state == "unfinished":
        killed_at("link", 2, lambda: dedup(ROOT, OUT))
    elif state == "finished":
        dedup(ROOT, OUT)
    (OUT / name).parent.mkdir(parents=True, exist_ok=True)
    (OUT / name).write_text("{}")
    for overwrite in (False, True):
        with pytest.raises(BuildError, match=name):
            dedup(ROOT, OUT, overwrite=overwrite)
    assert (OUT / name).read_text() == "{}"


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_unfinished_run_of_version_1_is_finished_or_overwritten(overwrite):
    """Release 1.0 kept no receipts, and was stopped here just before it wrote its summary."""
    dedup(ROOT, Path("whole"), **MADE_WITH)
    shutil.copytree(VERSION_1, OUT)
    settings = json.loads((OUT / "dedup.json").read_text())["settings"]
    settings["shards"] = {f"{each.pop('snapshot')}/{each.pop('language')}": each for each in settings["shards"]}
    (OUT / "dedup.json").unlink()
    (OUT / ".corpora-work/0123abcd").mkdir(parents=True)
    (OUT / ".corpora-work/0123abcd/scan-00000-0.spill1").write_text("old work")
    (OUT / ".corpora-work/plan.json").write_text(json.dumps({"folder": "0123abcd", "plan": settings}))
    dedup(ROOT, OUT, overwrite=overwrite, **MADE_WITH)
    assert contents(OUT) == contents(Path("whole"))


def test_a_finished_list_of_version_1_is_compared_by_its_settings_and_the_times_of_its_files():
    shutil.copytree(VERSION_1, OUT)
    with pytest.raises(BuildError, match='similarity: was "0.8", is "0.9"'):
        dedup(ROOT, OUT, similarity=0.9, **MADE_WITH)
    with pytest.raises(BuildError, match="made from other files"):
        dedup(ROOT, OUT, **MADE_WITH)
    summary = json.loads((OUT / "dedup.json").read_text())
    paths = [[minhash_path(ROOT, tag), *(path_of(ROOT, side, tag) for side in SIDES)] for tag in TAGS]
    described = [[(str(p.relative_to(ROOT)), p.stat().st_size, p.stat().st_mtime_ns) for p in each] for each in paths]
    summary["inputs_digest"] = digest([digest(flat(described[start : start + 3])) for start in (0, 3, 6)])
    (OUT / "dedup.json").write_text(json.dumps(summary))
    before = contents(OUT)
    assert dedup(ROOT, OUT, **MADE_WITH).format_version == 1
    assert contents(OUT) == before
    assert (
        dedup(ROOT, OUT, overwrite=True, **MADE_WITH).ledger["documents_written"]
        == summary["ledger"]["documents_written"]
    )
