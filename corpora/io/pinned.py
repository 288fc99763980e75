"""A local file that is read for a long time, and only as the version that was there at first."""

import os
import time
from pathlib import Path

from numpy.typing import DTypeLike

from corpora.core.errors import InputChanged
from corpora.core.ragged import Array
from corpora.io.atomic import sha256_of
from corpora.io.binary import map_array, read_array, reading
from corpora.io.stamps import local_stamp

CLOCK_TICK_SECONDS = 0.01
"""The resolution of the times that Linux records for files."""


class PinnedFile:
    """A path and the stamp that it had. It holds no descriptor, and a pickle of it means the same version.

    Where the file's `sha256` is known, a file with another stamp and the same content is accepted, so that touching,
    copying or repairing a build does not stop a run.
    """

    def __init__(self, path: str, sha256: str | None = None) -> None:
        self.path, self._sha256 = path, sha256
        with reading(path):
            # A file that was written in this very tick could be written again without getting other times.
            if 0 <= time.time() - os.stat(path).st_ctime < CLOCK_TICK_SECONDS:
                time.sleep(CLOCK_TICK_SECONDS)
            self._stamp = local_stamp(os.stat(path))

    def check(self) -> None:
        """Raise `InputChanged` if the file is no longer the same. It costs one `stat`."""
        try:
            stamp = local_stamp(os.stat(self.path))
        except FileNotFoundError:
            raise self._changed("removed") from None
        if stamp != self._stamp:
            if self._sha256 is None or sha256_of(Path(self.path)) != self._sha256:
                raise self._changed("replaced or changed")
            self._stamp = stamp

    def read(self, dtype: DTypeLike, first_byte: int, count: int) -> Array:
        """Read numbers from the file, as `read_array` does."""
        with self:
            return read_array(self.path, dtype, first_byte, count)

    def map(self, dtype: DTypeLike, first_byte: int, count: int) -> Array:
        """As `map_array`. A mapping shows later writes to its file, so read from it within `with` this file."""
        with self:
            return map_array(self.path, dtype, first_byte, count)

    def __enter__(self) -> None:
        """Check before reading, since touching a mapping past the end of a file that was cut kills the process."""
        self.check()

    def __exit__(self, *_: object) -> None:
        """Check after reading, in case a writer began meanwhile. That also explains any error of the read."""
        self.check()

    def _changed(self, how: str) -> InputChanged:
        return InputChanged(
            f"{self.path} was {how} after it was opened, so reading on could mix two versions of the data. "
            "Let its writer finish, and open it again."
        )
