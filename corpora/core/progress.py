"""The one progress bar of every long job."""

import sys
from typing import Any

from tqdm import tqdm


class _Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # no thread, since the process may fork


def progress_bar(label: str, unit: str, total: int | None, *, done: int = 0) -> Any:
    """A tqdm bar on stderr. In a log file, it writes a line every half minute. `TQDM_DISABLE=1` silences it."""
    interval = 0.1 if sys.stderr.isatty() else 30
    return _Bar(desc=label, unit=unit, total=total, initial=done, unit_scale=unit == "B", mininterval=interval)
