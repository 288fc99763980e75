import json
import os
import pickle
import random
import resource
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from kit.token_files import limited, llmc_header, write_llmc, write_sparse

from corpora import BuildError, DataError, OptionError
from corpora.llmc import DataLoader
from corpora.llmc.order import Shuffler

SIZES = [97, 49, 200, 73]


@pytest.fixture(autouse=True)
def shards(empty_working_folder):
    """Each token tells its shard and its position."""
    for number, size in enumerate(SIZES):
        write_llmc(f"s{number}.bin", 1000 * number + np.arange(size))


def twister(seed):
    words = [seed]
    for j in range(1, 624):
        words.append((1812433253 * (words[-1] ^ words[-1] >> 30) + j) % 2**32)
    rng = random.Random()
    rng.setstate((3, (*words, 624), None))
    return rng


def permuted(items, rng):
    for i in range(len(items) - 1, 0, -1) if rng else ():
        j = rng.getrandbits(32) % (i + 1)
        items[i], items[j] = items[j], items[i]
    return items


def c_order(size, rank, world, shuffle, reset_after=None):
    """The first token of each batch, by a plain reading of the C loader's rules."""
    rng, order, count = shuffle and twister(42 + rank), list(range(len(SIZES))), 0
    while True:
        samples = (
            1000 * shard + (sample * world + rank) * size
            for shard in permuted(order, rng)
            for sample in permuted(list(range((SIZES[shard] - 1) // (size * world))), rng)
        )
        for first in samples:
            yield first
            if (count := count + 1) == reset_after:
                break


def firsts(loader, count):
    return [inputs.item(0) for inputs, _ in islice(loader, count)]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("B", "T", "world"), [(1, 1, 1), (2, 4, 1), (2, 4, 3), (3, 8, 2)])
def test_every_rank_has_the_c_order_and_ranks_never_overlap(B, T, world, shuffle):
    seen = []
    for rank in range(world):
        loader = DataLoader("s*.bin", B, T, rank, world, shuffle)
        found = firsts(loader, 3 * loader.batches_per_epoch)
        assert found == list(islice(c_order(B * T, rank, world, shuffle), len(found)))
        seen += [first + step for first in found[: loader.batches_per_epoch] for step in range(B * T)]
    assert len(set(seen)) == len(seen) > loader.num_tokens - len(SIZES) * (B * T * world + 1)


def test_the_shuffle_is_pinned_also_across_its_runs_of_draws():
    assert list(Shuffler(42).permutation(10)) == [1, 3, 9, 7, 6, 0, 8, 4, 5, 2]
    assert list(Shuffler(43).permutation(70_000)) == permuted(list(range(70_000)), twister(43))


def test_a_batch_is_two_views_of_one_fresh_array_that_torch_takes():
    import torch

    loader = DataLoader("s0.bin", 2, 3)
    peeked, (inputs, targets) = loader.load_batch(), loader.next_batch()
    assert peeked[0].tolist() == inputs.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert torch.from_numpy(targets).view(-1).tolist() == [1, 2, 3, 4, 5, 6]
    assert inputs.dtype == np.int64 and inputs.flags.writeable
    assert np.shares_memory(inputs, targets) and not np.shares_memory(inputs, peeked[0])


@pytest.mark.parametrize("shuffle", [False, True])
def test_resuming_at_any_batch_continues_the_uninterrupted_sequence(shuffle):
    def make():
        return DataLoader("s*.bin", 2, 4, 1, 2, shuffle)

    expected, running, used = firsts(make(), 100), make(), make()
    for done in range(60):
        fresh, counted = make(), make()
        for loader in (fresh, used):
            loader.load_state_dict(json.loads(json.dumps(running.state_dict())))
        counters = running.current_shard_idx, running.current_sample_idx
        counted.resume(*counters, epoch=running.epoch or None)
        for loader in (fresh, used, counted, pickle.loads(pickle.dumps(running))):
            assert firsts(loader, 40) == expected[done : done + 40]
        running.next_batch()


@pytest.mark.parametrize("after", [1, 4, 6, 12, 25, 30])
def test_reset_begins_an_epoch_without_reseeding_and_a_state_follows_it(after):
    loader, resumed = (DataLoader("s*.bin", 2, 4, 1, 2, True) for _ in range(2))
    before = firsts(loader, after)
    loader.reset()
    resumed.load_state_dict(loader.state_dict())
    expected = list(islice(c_order(8, 1, 2, True, reset_after=after), after + 60))
    assert before + firsts(loader, 60) == before + firsts(resumed, 60) == expected


def test_a_foreign_state_or_position_is_refused_and_changes_nothing():
    loader = DataLoader("s*.bin", 2, 4, 0, 2, True)
    state = loader.state_dict()
    others = {
        "T: was 2, is 4": DataLoader("s*.bin", 2, 2, 0, 2, True).state_dict(),
        "process_rank": DataLoader("s*.bin", 2, 4, 1, 2, True).state_dict(),
        "shard names and sizes": DataLoader("s[01].bin", 2, 4, 0, 2, True).state_dict(),
        "version 2": {**state, "version": 2},
        "version 3": {"version": 3},
        "damaged": {**state, "shard_order": [0, 0, 1, 2]},
        "no sample 99": {**state, "sample": 99},
        "not the state": {"step": 3},
    }
    for message, other in others.items():
        with pytest.raises(OptionError, match=message):
            loader.load_state_dict(other)
    for position in [(4, 0), (-1, 0), (0, 99)]:
        with pytest.raises(OptionError):
            loader.resume(*position, epoch=3)
    assert firsts(loader, 30) == list(islice(c_order(8, 0, 2, True), 30))


def test_a_state_of_version_1_loads_and_gives_the_same_batches():
    """The file is never written again: every release must go on from it as the C loader does."""
    state = json.loads(Path(__file__).with_name("state-v1.json").read_text())
    loader = DataLoader("s*.bin", 2, 4, 1, 2, True)
    loader.load_state_dict(state)
    assert loader.state_dict() == state
    assert firsts(loader, 30) == list(islice(c_order(8, 1, 2, True), 40, 70))


def test_ranks_leave_a_32_bit_shard_together():
    for number in range(2):
        write_llmc(f"wide{number}.bin", 100_000 * (number + 1) + np.arange(45), "uint32")
    for rank in range(2):
        expected = [start + 8 * rank for start in (100_000, 100_016, 200_000, 200_016, 100_000)]
        assert firsts(DataLoader("wide*.bin", 2, 4, rank, 2), 5) == expected


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_batches_lie_beyond_2_gib(dtype):
    count = 2**31 - 7
    last = np.arange(1, 10, dtype=dtype)
    write_sparse("large.bin", 1024 + count * last.itemsize, llmc_header(count, dtype), last.tobytes())
    loader = DataLoader("large.bin", 2, 4)
    loader.resume(0, loader.batches_per_epoch - 1)
    assert loader.next_batch()[1].tolist() == [[2, 3, 4, 5], [6, 7, 8, 9]]


@pytest.mark.parametrize("arguments", [(0, 4), (2, -1), (2.5, 4), (2, 4, 2, 2), (2, 4, -1, 2), (2, 4, 0, 0)])
def test_impossible_settings_are_refused(arguments):
    with pytest.raises(OptionError, match="must be a whole number"):
        DataLoader("s*.bin", *arguments)


def test_any_unfit_shard_is_refused_at_open():
    DataLoader("s*.bin", 3, 8, 0, 2)
    with pytest.raises(DataError, match="s1.bin has 49 tokens.* 50"):
        DataLoader("s*.bin", 7, 7)
    write_llmc("s9.bin", range(50), "uint32")
    with pytest.raises(DataError, match="s9.bin holds uint32"):
        DataLoader("s*.bin", 1, 1)
    os.mkdir(".corpora-work")
    with pytest.raises(BuildError, match="unfinished"):
        DataLoader("s0.bin", 1, 1)


def test_many_shards_in_a_folder_with_brackets_need_few_descriptors():
    os.mkdir("run[1]")
    for number in range(300):
        write_llmc(f"run[1]/{number:03d}.bin", [number, 0])
    with limited(resource.RLIMIT_NOFILE, len(os.listdir("/proc/self/fd")) + 8):
        assert firsts(DataLoader("run[1]", 1, 1), 300) == list(range(300))
    assert firsts(DataLoader("run[1]/007.bin", 1, 1), 1) == [7]
