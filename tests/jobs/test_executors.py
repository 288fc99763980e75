"""Workers that are spawned, as on macOS and Windows."""

import subprocess
import sys
from pathlib import Path

from kit.builds import files_of

import corpora

SCRIPT = """
import multiprocessing
import corpora

multiprocessing.get_context = lambda method=None, real=multiprocessing.get_context: real("spawn")
{guard}
    corpora.build("redpajama_v2:demo", "out", tokenizer=None, workers=2, shard_size=20_000)
"""


def run(guard):
    Path("script.py").write_text(SCRIPT.format(guard=guard))
    return subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=200)


def test_a_script_without_a_main_guard_is_told_so_and_works_with_one():
    assert 'if __name__ == "__main__":' in run("if True:").stderr.splitlines()[-1]
    assert run('if __name__ == "__main__":').returncode == 0
    corpora.build("redpajama_v2:demo", "whole", tokenizer=None, workers=1, shard_size=20_000)
    assert files_of(Path("out")) == files_of(Path("whole"))
