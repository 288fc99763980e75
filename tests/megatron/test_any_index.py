"""Any bytes as an index give rows or a `DataError`."""

import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from kit.token_files import write_legacy_pair, write_pair

from corpora import DataError, OptionError, TokenLoader
from corpora.megatron import IndexedDataset
from corpora.token_files.opening import open_tokens

EDGE_WORDS = [0, 1, 2, 3, 65, 2**31 - 1, 2**31, 2**32, 2**61, 2**62, 2**63 - 1, 2**63, 2**64 - 1]


def read_in_every_way(prefix):
    """Each reader that accepts the pair must give exactly the tokens of its `.bin` file."""
    data = Path(f"{prefix}.bin").read_bytes()
    with suppress(DataError):
        assert b"".join(row.tobytes() for row in IndexedDataset(prefix)[:]) == data
    with suppress(DataError):
        stored = open_tokens(prefix)
        stored.check()
        [shard] = stored.shards
        assert b"".join(row.tobytes() for row in shard.between(shard.offsets().tolist())) == data
    with suppress(DataError, OptionError):  # the second, if it has no token
        loader = TokenLoader(prefix, seq_len=1, global_batch_size=1, shuffle=False)
        rows = [loader[step]["input_ids"].item() for step in range(loader.steps_per_epoch)]
        assert rows == np.frombuffer(data, open_tokens(prefix).shards[0].dtype).tolist()


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, width = rng.randrange(len(data) + 1), rng.choice([1, 4, 8])
        if rng.random() < 0.8:
            at = max(len(data) - width * rng.randrange(1, 20), 0)  # counted from the end, a word is a whole field
            data[at : at + width] = rng.choice(EDGE_WORDS).to_bytes(8, "little")[:width]
        else:
            data[at : at + rng.choice([0, width, len(data)])] = rng.randbytes(rng.choice([0, width]))
    return bytes(data)


@pytest.mark.parametrize("seed", range(8))
def test_a_mutated_index_gives_rows_or_a_data_error(seed, monkeypatch):
    monkeypatch.setattr("corpora.io.pinned.CLOCK_TICK_SECONDS", 0)
    rng = random.Random(seed)
    if seed % 2:
        write_pair("a", [[1, 2, 3], [], [4], [5, 6]], rng.choice(["uint16", "int32", "float32"]), bounds=[0, 2, 2, 3])
    else:
        write_legacy_pair("a", [[[1, 2], [3, 4]], [[]], [5]], rng.choice(["int32", "float64"]), doc_idx=[0, 2, 5])
    sound = Path("a.idx").read_bytes()
    for _ in range(200):
        Path("a.idx").write_bytes(mutated(sound, rng))
        read_in_every_way("a")
