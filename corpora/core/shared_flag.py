"""A flag that a `DataLoader`'s workers can set for their parent and for each other."""

import multiprocessing
import sys
from typing import Any


class SharedFlag:
    """One bit that a process shares with the workers that it starts. Any other copy starts clear."""

    def __init__(self, cell: Any = None) -> None:
        self._cell = multiprocessing.RawValue("b") if cell is None else cell

    def set(self) -> None:
        self._cell.value = 1

    def is_set(self) -> bool:
        return bool(self._cell.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFlag, (self._cell if multiprocessing.context.get_spawning_popen() else None,)


def is_first_worker() -> bool:
    """False in all but one of a torch `DataLoader`'s workers, which could otherwise all warn at the same moment."""
    torch_data = sys.modules.get("torch.utils.data")
    worker = torch_data and torch_data.get_worker_info()
    return not worker or worker.id == 0
