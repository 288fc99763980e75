"""The seed of a call that was given none."""

import random
from collections import Counter
from typing import Any
from weakref import WeakKeyDictionary

from corpora.core.errors import OptionError
from corpora.core.ranks import process_group

_draws: WeakKeyDictionary[Any, Counter[str]] = WeakKeyDictionary()
"""How often this process has drawn for each purpose, in each process group."""


def draw_seed(purpose: str) -> int:
    """A seed from Python's `random`. Under `torch.distributed`, each rank's nth draw for `purpose` is rank 0's.

    Rank 0 leaves its seed in the process group's key-value store. Unlike a broadcast, this needs no device, and
    rank 0 does not wait for the others.
    """
    seed = random.getrandbits(63)  # every rank draws, so that ranks with equal generators keep them equal
    rank, world_size = process_group() or (0, 1)
    if world_size == 1:
        return seed
    from torch.distributed import distributed_c10d

    draws = _draws.setdefault(distributed_c10d.group.WORLD, Counter())
    draws[purpose] += 1
    store = distributed_c10d._get_default_store()  # older releases have no public way to it
    key = f"coconut_data/{purpose}/{draws[purpose]}"
    if rank == 0:
        # Keep a seed that is already there. torchrun's store can outlive a restart, and others may have read that seed.
        store.compare_set(key, "", str(seed))
    try:
        return int(store.get(key))
    except RuntimeError as error:
        raise OptionError(
            f"Rank {rank} waited in vain for rank 0's seed for {purpose}. Make the same calls on every rank, or pass "
            "seed=."
        ) from error
