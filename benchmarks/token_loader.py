"""TokenLoader's rate beside `datasets` and megatron-core, and the cost of opening 100 million documents.

    python benchmarks/token_loader.py TEXT_FOLDER [--documents N]

TEXT_FOLDER holds `.json.gz` files with a `text` field. megatron-core is timed if it can be imported. The synthetic
index takes 20 bytes a document in the temporary folder, which must allow sparse files.
"""

import argparse
import itertools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from measure import GPT2, cpu_seconds, print_table

import corpora
from corpora import TokenLoader
from corpora.megatron.index import write_index
from corpora.token_files.opening import open_tokens

SEQ_LEN, BATCH_SIZE, NUM_STEPS, EOS = 2048, 32, 300, 50256
Batches = Callable[[], Iterator[object]]


def ours(source: Path, **options: object) -> Batches:
    loader = TokenLoader(source, SEQ_LEN, BATCH_SIZE, **options)
    return lambda: iter(loader)


def with_datasets(texts: Path, cache: Path) -> Batches:
    """The fastest way that we found: a batch of rows at once, as numpy, from blocks that were packed beforehand."""
    from datasets import load_dataset

    options = {"tokenizer": GPT2, "seq_len": SEQ_LEN, "boundaries": True, "cache_dir": str(cache)}
    dataset = load_dataset("corpora", "files", data_files=f"{texts}/*.json.gz", split="train", **options)
    shuffled = dataset.shuffle(seed=0).with_format("numpy")
    return lambda: (shuffled[step * BATCH_SIZE : (step + 1) * BATCH_SIZE] for step in range(NUM_STEPS))


def with_megatron(prefix: Path, cache: Path) -> Batches:
    from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
    from torch.utils.data import DataLoader

    config = GPTDatasetConfig(
        random_seed=0,
        sequence_length=SEQ_LEN,
        blend=([str(prefix)], None),
        split="1,0,0",
        path_to_cache=str(cache),
        tokenizer=SimpleNamespace(eod=EOS, vocab_size=EOS + 1, unique_identifiers={}),
        reset_position_ids=True,
        reset_attention_mask=False,
        eod_mask_loss=True,
        create_attention_mask=False,
    )
    dataset = BlendedMegatronDatasetBuilder(GPTDataset, [None] * 3, lambda: True, config).build()[0]
    return lambda: iter(DataLoader(dataset, BATCH_SIZE))


def rewritten(build: Path, folder: Path, num_shards: int = 1, longest: int | None = None) -> Path:
    """The build's tokens in other shards, or cut into shorter documents."""
    (shard,) = open_tokens(build).shards
    ids, offsets = shard.map(), shard.offsets()
    if longest:
        offsets = np.union1d(offsets, np.arange(0, len(ids), longest))
    folder.mkdir()
    for number, part in enumerate(np.array_split(np.arange(len(offsets) - 1), num_shards)):
        edges = offsets[part[0] : part[-1] + 2]
        ids[edges[0] : edges[-1]].tofile(folder / f"{number:05}.bin")
        write_index(folder / f"{number:05}.idx", ids.dtype, np.diff(edges))
    return folder


def compare_rates(texts: Path, scratch: Path) -> None:
    build = scratch / "build"
    corpora.build(f"{texts}/*.json.gz", build, shard_size=10**12)
    many, descriptors = rewritten(build, scratch / "many", 4000), len(os.listdir("/proc/self/fd"))
    start = time.process_time()
    in_many_shards = ours(many)
    opening = time.process_time() - start
    next(in_many_shards())
    print(
        f"4,000 shards open in {opening:.2f} CPU s and hold {len(os.listdir('/proc/self/fd')) - descriptors} files.\n"
    )
    ways = {
        "`datasets`, shuffled, three columns": with_datasets(texts, scratch / "cache"),
        "`TokenLoader`": ours(build),
        "`TokenLoader`, torch tensors": ours(build, return_tensors="pt"),
        "`TokenLoader`, 4,000 shards": in_many_shards,
        "`TokenLoader`, documents of 100 tokens at most": ours(rewritten(build, scratch / "short", longest=100)),
    }
    try:
        ways["megatron-core's `GPTDataset`"] = with_megatron(build / "shard-00000", scratch / "indexes")
    except ImportError as error:
        print(f"megatron-core is left out: {error}\n")
    # In turns, so that a busy machine slows each alike. The best of four is warm.
    seconds = dict.fromkeys(ways, float("inf"))
    for _, (name, batches) in itertools.product(range(4), ways.items()):
        seconds[name] = min(seconds[name], cpu_seconds(lambda batches=batches: consume(batches())))
    baseline, millions = next(iter(seconds.values())), NUM_STEPS * BATCH_SIZE * SEQ_LEN / 1e6
    rows = [(name, round(millions / took), baseline / took) for name, took in seconds.items()]
    print_table(["One process", "Million tokens a CPU second", "Times `datasets`"], rows)


def consume(batches: Iterator[object]) -> None:
    for _ in range(NUM_STEPS):
        next(batches)


def synthetic_lengths(num_documents: int) -> np.ndarray:
    return np.random.default_rng(0).integers(1, 2000, num_documents, np.int32)


def write_synthetic(folder: Path, num_documents: int, num_shards: int) -> None:
    for number, lengths in enumerate(np.array_split(synthetic_lengths(num_documents), num_shards)):
        write_index(folder / f"{number:05}.idx", np.uint16, lengths)
        with open(folder / f"{number:05}.bin", "wb") as sparse:
            sparse.truncate(2 * int(lengths.sum(dtype=np.int64)))


def shuffle_with_numpy(num_documents: int) -> tuple[float, int]:
    lengths = synthetic_lengths(num_documents)
    start = time.process_time()
    np.random.default_rng(0).shuffle(lengths)
    _edges = np.cumsum(lengths, dtype=np.int64)
    return time.process_time() - start, anonymous_mb()


def reach_step_one_million(folder: Path) -> tuple[float, int]:
    start = time.process_time()
    loader = TokenLoader(folder, SEQ_LEN, BATCH_SIZE)
    loader.seek(1_000_000)
    next(iter(loader))
    return time.process_time() - start, anonymous_mb()


def anonymous_mb() -> int:
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) >> 10


def compare_opening(num_documents: int) -> None:
    def in_new_process(work: Callable[..., object], *args: object) -> object:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(work, *args).result()

    costs = {"numpy: shuffle the lengths, and sum them up": in_new_process(shuffle_with_numpy, num_documents)}
    for num_shards in (1, 1000):
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(write_synthetic, Path(folder), num_documents, num_shards)
            name = f"`TokenLoader`: open {num_shards:,} shard{'s' * (num_shards > 1)}, read step 1,000,000"
            costs[name] = min(in_new_process(reach_step_one_million, Path(folder)) for _ in range(3))  # so, warm
    baseline = next(iter(costs.values()))[0]
    rows = [(name, seconds, seconds / baseline, memory) for name, (seconds, memory) in costs.items()]
    print_table([f"{num_documents:,} documents", "CPU s", "Of numpy's", "Anonymous MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--documents", type=int, default=100_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare_rates(arguments.texts, Path(scratch))
    compare_opening(arguments.documents)
