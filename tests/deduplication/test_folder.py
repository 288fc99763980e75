"""Deduplication removes or replaces only the files that a record proves to be its own."""

import json
import shutil
from pathlib import Path

import pytest
from kit.killing import killed_at
from kit.signatures import contents, dedup, write_signed_mirror

from corpora.core.errors import BuildError

ROOT, OUT = Path("mirror"), Path("out")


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
def test_an_unfinished_run_without_receipts_resumes_and_overwrites(overwrite):
    dedup(ROOT, Path("whole"))
    killed_at("link", 3, lambda: dedup(ROOT, OUT))
    path = OUT / ".corpora-work/plan.json"
    shutil.rmtree(path.with_name("receipts"))
    path.write_text(json.dumps({key: json.loads(path.read_text())[key] for key in ("folder", "plan")}))
    dedup(ROOT, OUT, overwrite=overwrite)
    assert contents(OUT) == contents(Path("whole"))
