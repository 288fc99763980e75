"""Finding this process's data-parallel rank, and the number of ranks."""

import operator
import sys

from corpora.core.errors import OptionError


def resolve(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """`rank` and `world_size`, with `torch.distributed`'s in place of None. `world_size=1` turns splitting off.

    A process that has not imported torch has no process group, so torch is never imported here.
    """
    group = process_group()
    if world_size is None:
        world_size = group[1] if group else 1
    if rank is None and world_size != 1:
        # The global rank is the data-parallel rank only if every process is a data-parallel one.
        if not group or group[1] != world_size:
            found = f"has {group[1]} processes" if group else "is not initialized"
            raise OptionError(f"world_size is {world_size}, but torch.distributed {found}. Pass rank as well.")
        rank = group[0]
    try:
        rank, world_size = operator.index(rank or 0), operator.index(world_size)
    except TypeError:
        raise OptionError(f"rank and world_size must be integers, but they are {rank!r} and {world_size!r}.") from None
    if not 0 <= rank < world_size:
        raise OptionError(
            f"rank is {rank} and world_size is {world_size}. Pass a world_size of at least 1, and a rank from 0 to "
            "world_size - 1."
        )
    return rank, world_size


def process_group() -> tuple[int, int] | None:
    """The rank and the size of `torch.distributed`'s default group, if there is one."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None
