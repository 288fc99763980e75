"""`corpora mix` against `corpora convert` on one synthetic build, and the cost of the loader's row options.

python benchmarks/mixing.py [--scale 5]      500 million tokens, in place of 100
"""

import argparse
import itertools
import multiprocessing
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measure import CORPORA, GPT2, cpu_seconds, print_table, run_process

TOKENS = 100_000_000
EOS = 50256


def write_build(folder: Path, num_tokens: int, mean_length: int) -> None:
    """Random ids, in documents whose lengths are log-normal, as those of web text are."""
    import numpy as np

    from corpora.token_files.conversion import convert
    from corpora.tokenization.tokenizer import load_tokenizer

    rng = np.random.default_rng(0)
    (folder / "bare").mkdir()
    for first in range(0, num_tokens, TOKENS // 4):
        ids = rng.integers(EOS, size=min(TOKENS // 4, num_tokens - first), dtype=np.uint16)
        ends = np.cumsum(rng.lognormal(np.log(mean_length) - 0.5, 1, 2 * len(ids) // mean_length).astype(int) + 2)
        ids[ends[ends < len(ids)]] = ids[-1] = EOS
        ids.tofile(folder / "bare" / f"{first:012}.bin")
    convert(folder / "bare", folder / "adopted", format="parquet", tokenizer=load_tokenizer(GPT2), dtype="uint16")
    shutil.rmtree(folder / "bare")
    convert(folder / "adopted", folder / "build", format="megatron")
    shutil.rmtree(folder / "adopted")


def time_commands(folder: Path) -> None:
    costs = {}
    for name, flags in {"convert": [], "mix": ["--workers", 1]}.items():
        costs[name] = run_process([CORPORA, name, folder / "build", "--format", "llmc", "--out", folder / name, *flags])
        shutil.rmtree(folder / name)
    rows = [(name, cost.cpu, cost.cpu / costs["convert"].cpu, round(cost.peak_mb)) for name, cost in costs.items()]
    print_table(["To llm.c shards", "CPU s", "Times convert", "Peak MB"], rows)


def time_loaders(build: Path) -> None:
    from corpora import TokenLoader

    def speed(batches: Iterator[Any]) -> float:
        return 50 * 32 * 2048 / 1e6 / cpu_seconds(lambda: all(itertools.islice(batches, 50)))

    options: list[dict[str, Any]] = [{}, {"shift_labels": True}, {"shuffle": "rows"}]
    loaders = [iter(TokenLoader(build, seq_len=2048, global_batch_size=32, **each)) for each in options]
    # They take turns, so that other load on the machine slows all alike. The mean includes the cost of new orders.
    rounds = [list(map(speed, loaders)) for _ in range(60)]
    speeds = [statistics.harmonic_mean(each) for each in zip(*rounds, strict=True)]
    rows = [(each or "default", found, found / speeds[0]) for each, found in zip(options, speeds, strict=True)]
    print_table(["TokenLoader", "Million tokens a CPU second", "Of the default"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--mean-length", type=int, default=700, help="the tokens of an average document")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        # In a process of its own, since a command's peak memory would include ours.
        writer = multiprocessing.Process(
            target=write_build, args=(Path(name), int(args.scale * TOKENS), args.mean_length)
        )
        writer.start()
        writer.join()
        time_commands(Path(name))
        time_loaders(Path(name) / "build")


if __name__ == "__main__":
    main()
