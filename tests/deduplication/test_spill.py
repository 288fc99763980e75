import numpy as np
import pytest

from corpora.core.errors import BuildError
from corpora.deduplication import spill
from corpora.deduplication.scan import Scanned


def test_the_first_of_two_writers_to_finish_wins(tmp_path):
    with spill.writing(tmp_path / "task") as late:
        late.write(b"late")
        with spill.writing(tmp_path / "task") as early:
            early.write(b"early")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"task": b"early"}


@pytest.mark.parametrize("size", [0, 5, 80, -1])
def test_a_cut_work_file_is_named(tmp_path, size):
    path = tmp_path / "task"
    with spill.writing(path) as file:
        spill.append(file, np.arange(10))
        spill.append_footer(file, Scanned(0, [], []))
    assert spill.read_footer(path, Scanned) == Scanned(0, [], [])
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(BuildError, match=f"{path} is damaged"):
        spill.read_footer(path, Scanned)
