import pytest
from kit.mirrors import write_mirror

from corpora.builds import planning as plan


@pytest.fixture
def small_tasks(monkeypatch):
    """A task for each unit, so that tiny inputs exercise many tasks. Forked workers inherit it."""
    monkeypatch.setattr(plan, "MIN_TASK_BYTES", 1)


@pytest.fixture
def mirror(tmp_path, small_tasks):
    """Twelve units of twelve documents, in two languages. Returns the options that build them, and their rows."""
    tags = [f"2023-06/{shard:04d}/{language}_head" for language in ("en", "de") for shard in range(6)]
    rows = write_mirror(tmp_path / "mirror", tags)
    return {"sources": "redpajama_v2", "data_dir": tmp_path / "mirror", "partition": "head_middle"}, rows
