"""The llm.c loader, IndexedDataset and convert, each beside its plain counterpart, on generated files.

    python benchmarks/token_files.py [--tokens 250000000] [--folder DIR]

With megatron-core importable, it is timed too, after checking that each library reads what the other writes.
"""

import argparse
import importlib
import importlib.util
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from measure import CORPORA, cpu_seconds, print_table, run_process

from corpora import llmc, megatron
from corpora.llmc.shards import HEADER_BYTES, header
from corpora.megatron.index import write_index
from corpora.token_files.conversion import convert

EOS, DOCUMENT_TOKENS, REPEATS = 50256, 500, 5
Row = list[object]


def generate(folder: Path, num_tokens: int) -> None:
    """`shard.bin` for llm.c and `pair.bin` with its index, of the same tokens."""
    run = np.random.default_rng(0).integers(0, EOS, 1_000_000, dtype=np.uint16)
    run[DOCUMENT_TOKENS - 1 :: DOCUMENT_TOKENS] = EOS
    count = num_tokens // len(run)
    for name, start in (("shard.bin", header(np.uint16, count * len(run))), ("pair.bin", b"")):
        with open(folder / name, "wb") as file:
            file.writelines([start, *[run.tobytes()] * count])
    write_index(folder / "pair.idx", np.uint16, np.full(count * len(run) // DOCUMENT_TOKENS, DOCUMENT_TOKENS))


def least(*works: Callable[[], object], tidy: Callable[[], object] = bool) -> list[float]:
    """The least CPU time of each, taking turns, so that a busy moment does not fall on one of them."""
    rounds = [[(cpu_seconds(work), tidy())[0] for work in works] for _ in range(REPEATS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def loader_row(path: Path, B: int, T: int, shuffle: bool) -> Row:
    """One epoch, opening included."""
    size, count = B * T, llmc.DataLoader(path, B, T).batches_per_epoch

    def bare() -> None:
        tokens = np.memmap(path, np.uint16, "r", HEADER_BYTES)
        for sample in np.random.default_rng(0).permutation(count).tolist() if shuffle else range(count):
            batch = tokens[sample * size : (sample + 1) * size + 1].astype(np.int64)
            _ = batch[:-1].reshape(B, T), batch[1:].reshape(B, T)

    def ours() -> None:
        loader = llmc.DataLoader(path, B, T, should_shuffle=shuffle)
        for _ in range(count):
            loader.next_batch()

    plain, own = least(bare, ours)
    order = "shuffled" if shuffle else "in order"
    return [f"B={B}, T={T}, {order}", count * size / plain / 1e9, count * size / own / 1e9, plain / own]


def check_both_ways(peer: Any, folder: Path) -> None:
    import torch

    rng = np.random.default_rng(0)
    for dtype in (np.uint8, np.int8, np.int16, np.uint16, np.int32, np.int64, np.float32, np.float64):
        for multimodal in (False, True):
            items = [rng.integers(0, 100, length) for length in rng.integers(0, 30, 50)]
            for name, library in (("ours", megatron), ("theirs", peer)):
                builder = library.IndexedDatasetBuilder(f"{folder / name}.bin", dtype, multimodal)
                for number, item in enumerate(items):
                    builder.add_item(torch.from_numpy(item), number % 3)
                    if number % 7 == 0:
                        builder.end_document()
                builder.finalize(f"{folder / name}.idx")
            for suffix in ("bin", "idx"):
                assert (folder / f"ours.{suffix}").read_bytes() == (folder / f"theirs.{suffix}").read_bytes()
            for name, library in (("ours", peer), ("theirs", megatron)):
                dataset = library.IndexedDataset(str(folder / name))
                assert [dataset[i].tolist() for i in range(len(dataset))] == [item.tolist() for item in items]
    print("megatron-core writes the same bytes, and each reads the other's files: 8 dtypes, with and without modes.\n")


def indexed_row(peer: Any, prefix: str) -> Row:
    datasets = [library.IndexedDataset(prefix) for library in (peer, megatron)]
    picks = np.random.default_rng(0).integers(0, len(datasets[0]), 200_000).tolist()

    def read(dataset: Any) -> None:
        for pick in picks:
            dataset[pick]

    theirs, own = least(*(partial(read, dataset) for dataset in datasets))
    return ["IndexedDataset[i], at random", theirs / len(picks) * 1e6, own / len(picks) * 1e6, theirs / own]


def convert_row(source: Path, format: str, eos_id: int | None, copied: Path | None = None) -> Row:
    """As a call beside `shutil.copyfile`, and as a command beside a Python process that makes that call."""
    out, copied = source.with_name("out"), copied or source

    def tidy() -> None:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()

    def process(*command: object) -> float:
        return min((run_process(command).cpu, tidy())[0] for _ in range(3))

    tidy()
    call = partial(convert, source, out, format=format, eos_id=eos_id)
    copying, own = least(partial(shutil.copyfile, copied, out / "copy"), call, tidy=tidy)
    copier = process(sys.executable, "-c", "import shutil, sys; shutil.copyfile(*sys.argv[1:])", copied, out / "copy")
    flags = [] if eos_id is None else ["--eos-id", eos_id]
    command = process(CORPORA, "convert", source, "--format", format, "--out", out, *flags)
    return [
        " ".join(map(str, [source.name, "to", format, *flags])),
        copying,
        own,
        own / copying,
        command,
        command / copier,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=250_000_000)
    parser.add_argument("--folder", help="where the files go; it needs 12 bytes a token")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder = Path(name)
        generate(folder, arguments.tokens)
        shard, pair = folder / "shard.bin", folder / "pair.bin"
        rows = [loader_row(shard, *shape, shuffle) for shape in ((32, 1024), (4, 1024)) for shuffle in (False, True)]
        print_table(["llm.c batches", "memmap loop, billion tokens/s", "DataLoader", "ratio"], rows)
        rows = [convert_row(pair, "llmc", None), convert_row(shard, "megatron", None)]
        rows.append(convert_row(shard, "megatron", EOS))
        convert(pair, folder / "table", format="parquet")
        convert(folder / "table", folder / "build", format="megatron")
        rows.append(convert_row(folder / "build", "llmc", None, copied=pair))
        print_table(["convert", "copy, CPU s", "call", "ratio", "command", "ratio"], rows)
        if importlib.util.find_spec("megatron") is None:
            print("megatron-core is not installed, so IndexedDataset is not compared.")
            return
        peer = importlib.import_module("megatron.core.datasets.indexed_dataset")
        check_both_ways(peer, folder)
        print_table(["", "megatron-core, µs", "ours", "times as fast"], [indexed_row(peer, str(folder / "pair"))])


if __name__ == "__main__":
    main()
