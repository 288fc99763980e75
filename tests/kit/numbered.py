"""Token files in which every id is different, so that a token says where it came from."""

import itertools
import random

import numpy as np

from corpora.core.ragged import offsets_of
from corpora.megatron.index import write_index


def write_numbered(folder, lengths, first_id=0, num_shards=1):
    """Megatron pairs whose ids count up from `first_id`. Returns each document's ids by `doc_id`."""
    folder.mkdir(parents=True)
    documents, edges = {}, offsets_of(lengths) + first_id
    for number, part in enumerate(np.array_split(np.arange(len(lengths)), num_shards)):
        name = f"{number:04}"
        np.arange(edges[part[0]], edges[part[-1] + 1], dtype=np.int32).tofile(folder / f"{name}.bin")
        write_index(folder / f"{name}.idx", np.int32, np.asarray(lengths)[part])
        documents |= {f"{name}.bin/{row}": range(edges[each], edges[each + 1]) for row, each in enumerate(part)}
    return documents


def some_lengths(count, seed=0, longest=30):
    rng = random.Random(seed)
    return [rng.randint(1, longest) for _ in range(count)]


def ids_of(batches):
    """The rows of some batches, as lists."""
    return [row for batch in batches for row in batch["input_ids"].tolist()]


def take(batches, count):
    return ids_of(itertools.islice(batches, count))
