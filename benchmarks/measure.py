"""What the benchmarks share: timing a function or a whole process, and printing a table."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

CORPORA = Path(sys.executable).parent / "corpora"
GPT2 = "openai-community/gpt2"

# For every contender alike: no idle threads that spin, no progress bars, and no report of a download to the Hub.
os.environ.update(
    OPENBLAS_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", TQDM_DISABLE="1", HF_UPDATE_DOWNLOAD_COUNTS="0"
)


class Cost(NamedTuple):
    cpu: float
    wall: float
    peak_mb: float
    """Of the largest single process."""


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least CPU time that `work` takes in this process."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def run_process(command: Sequence[object]) -> Cost:
    """What a command costs, with its children. Linux counts the caller's memory at the start, so keep that small."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    print()
