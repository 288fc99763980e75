"""Training batches from llm.c shards, in the C loader's order."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from corpora.core.errors import DataError, OptionError, warn
from corpora.core.options import differences, digest, whole_number
from corpora.core.ragged import Array
from corpora.io.binary import Location
from corpora.io.locations import absolute, local_matches
from corpora.io.pinned import PinnedFile
from corpora.io.splits import splits_by_name, training_split
from corpora.io.unfinished import refuse_unfinished
from corpora.io.watching import ChangeWatch
from corpora.llmc.order import Shuffler
from corpora.llmc.shards import HEADER_BYTES, read_header

STATE_VERSION = 1
SEED = 42
MAPPED_SHARDS = 16
"""The most shards that are mapped at once. A small data set stays mapped from one epoch to the next, and a large one
does not fill the page tables."""
AHEAD_BATCHES, AHEAD_TOKENS = 64, 1 << 17
"""Limits on reading ahead. Several batches are read at once, because checking a shard for changes takes longer than
reading a small batch from it."""


class _LlmcState(msgspec.Struct):
    """The loader's saved state. docs/reference/formats/loader-states.md specifies it. Later releases must load it."""

    version: int
    settings: dict[str, Any]
    epoch: int
    shard_order: list[int]
    num_draws: int
    """Random numbers used before the epoch's first shard was entered."""
    shard: int
    sample: int


class _Shards(NamedTuple):
    files: list[PinnedFile]
    watch: ChangeWatch
    dtype: np.dtype[Any]
    sizes: list[int]
    num_samples: list[int]


class DataLoader:
    """Endless `(inputs, targets)` batches. Each rank gets the same batches as from llm.c's `dataloader.h`.

    Ranks never overlap. Each shard's last tokens, which are too few for a batch on every rank, are skipped. Opening
    checks every shard's header and size, and reads no token. A shard that changes afterwards is refused by name.

    Args:
        filename_pattern: A glob pattern of shards, or a folder of them. If the names of all of a folder's shards give
            their split, only the train shards are read.
        B: The number of rows in this rank's batch.
        T: The number of tokens in a row.
        process_rank: This process's rank, from 0.
        num_processes: The number of ranks.
        should_shuffle: Whether to shuffle the shards, and the batches within each shard.

    >>> loader = DataLoader("fineweb/fineweb_train_*.bin", B=4, T=1024)  # doctest: +SKIP
    >>> inputs, targets = loader.next_batch()  # doctest: +SKIP
    """

    B: int
    T: int
    process_rank: int
    num_processes: int
    should_shuffle: bool

    def __init__(
        self,
        filename_pattern: Location,
        B: int,
        T: int,
        process_rank: int = 0,
        num_processes: int = 1,
        should_shuffle: bool = False,
    ) -> None:
        self.B, self.T = whole_number("B", B, least=1), whole_number("T", T, least=1)
        self.num_processes = whole_number("num_processes", num_processes, least=1)
        self.process_rank = whole_number("process_rank", process_rank, least=0, most=self.num_processes - 1)
        self.should_shuffle = bool(should_shuffle)
        self._stride = self.B * self.T * self.num_processes
        self._all_paths = _matching(filename_pattern)
        self._shards = self._opened = _open_shards(_for_training(filename_pattern, self._all_paths), self._stride)
        self._mapped: dict[int, Array] = {}
        self._ahead: dict[int, Array] = {}
        """The tokens of the current shard's next samples, by their place in its order."""
        self._shuffler = Shuffler(SEED + self.process_rank)
        self._start_over()
        self._seek(0, 0)

    @property
    def num_tokens(self) -> int:
        """The number of tokens in all the shards."""
        return sum(self._shards.sizes)

    @property
    def batches_per_epoch(self) -> int:
        """The number of batches in an epoch, which is the same on every rank, shuffled or not."""
        return sum(self._shards.num_samples)

    @property
    def epoch(self) -> int:
        """The current epoch, from 0. A new epoch begins at `reset`, or when its first batch is asked for."""
        return self._epoch

    @property
    def current_shard_idx(self) -> int:
        """How many shards of this epoch came before the current one."""
        return self._shard

    @property
    def current_sample_idx(self) -> int:
        """How many batches the current shard has given."""
        return self._sample

    def next_batch(self) -> tuple[Array, Array]:
        """Return `(inputs, targets)` and move on. They are `(B, T)` int64 views of one fresh array, one token apart."""
        batch = self.load_batch()
        self._sample += 1
        return batch

    def load_batch(self) -> tuple[Array, Array]:
        """The batch that `next_batch` will give, without moving on."""
        if self._sample == len(self._samples):
            if self._shard + 1 == len(self._order):
                self.reset()
            else:
                self._enter(self._shard + 1)
        if self._sample not in self._ahead:
            self._read_ahead()
        batch = self._ahead.pop(self._sample)
        return batch[:-1].reshape(self.B, self.T), batch[1:].reshape(self.B, self.T)

    def __iter__(self) -> "DataLoader":
        return self

    __next__ = next_batch

    def reset(self) -> None:
        """Begin a new epoch. As in C, the shuffle is not seeded again, so a shuffled epoch differs from the first."""
        self._begin_epoch()
        self._enter(0)

    def resume(self, current_shard_idx: int, current_sample_idx: int, *, epoch: int | None = None) -> None:
        """Continue from the two counters of an earlier loader, as llm.c's checkpoints store them.

        The counters cannot describe a run that called `reset`. Use `load_state_dict` for such a run.

        Args:
            current_shard_idx: The earlier loader's `current_shard_idx`.
            current_sample_idx: The earlier loader's `current_sample_idx`.
            epoch: The number of whole epochs that the earlier loader had finished. By default, stay in this epoch.
        """
        shard = whole_number("current_shard_idx", current_shard_idx, least=0)
        sample = whole_number("current_sample_idx", current_sample_idx, least=0)
        epoch = None if epoch is None else whole_number("epoch", epoch, least=0)
        before = self.state_dict()
        if epoch is not None:
            self._start_over()
            for _ in range(epoch):
                self._shuffler.seek(self._draws_before(len(self._order)))
                self._begin_epoch()
        try:
            _check_position(self._shards, self._order, shard, sample)
        except OptionError:
            self.load_state_dict(before)
            raise
        self._seek(shard, sample)

    def state_dict(self) -> dict[str, Any]:
        """This rank's position, as a JSON value."""
        position = (self._epoch, self._order, self._epoch_draws, self._shard, self._sample)
        return msgspec.to_builtins(_LlmcState(STATE_VERSION, self._settings(self._shards), *position))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue exactly where `state` was taken. The shards may have moved, but other shards or settings are
        refused."""
        saved = _read_state(state)
        if saved.settings.get("process_rank", self.process_rank) != self.process_rank:
            raise OptionError(
                f"The state is that of process_rank {saved.settings['process_rank']}, and this loader's is "
                f"{self.process_rank}. Each rank needs its own. torch.distributed.checkpoint keeps one rank's "
                'value of a key, so give it a key for each rank, such as f"data{rank}".'
            )
        shards = self._shards_of(saved)
        if changes := differences(saved.settings, self._settings(shards)):
            raise OptionError(
                f"The state is another loader's ({'; '.join(changes)}). Make the loader as it was, on the same shards."
            )
        if sorted(saved.shard_order) != list(range(len(shards.files))) or min(saved.epoch, saved.num_draws) < 0:
            raise OptionError("The state is damaged: no loader has such an order. Load an earlier one.")
        _check_position(shards, saved.shard_order, saved.shard, saved.sample)
        if shards is not self._shards:
            self._shards, self._mapped = shards, {}
        self._epoch, self._order, self._epoch_draws = saved.epoch, list(saved.shard_order), saved.num_draws
        self._seek(saved.shard, saved.sample)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_mapped": {}, "_ahead": {}}

    def _settings(self, shards: _Shards) -> dict[str, Any]:
        names = ("B", "T", "process_rank", "num_processes", "should_shuffle")
        listed = [(os.path.basename(file.path), size) for file, size in zip(shards.files, shards.sizes, strict=True)]
        own = {name: getattr(self, name) for name in names}
        return {**own, "num_tokens": sum(shards.sizes), "shard names and sizes": digest(listed)}

    def _shards_of(self, saved: _LlmcState) -> _Shards:
        """The shards to resume on. If the state covers a folder's held-out shards too, those are opened as well."""
        if not len(self._opened.files) < len(saved.shard_order) == len(self._all_paths):
            return self._opened
        if len(self._shards.files) == len(self._all_paths):
            return self._shards
        shards = _open_shards(self._all_paths, self._stride)
        if saved.settings == self._settings(shards):
            warn(
                f"The state covers all of {os.path.dirname(self._all_paths[0])}, so the run goes on training on its "
                "held-out shards too. To leave them out, start without this state."
            )
        return shards

    def _start_over(self) -> None:
        self._shuffler.seek(0)
        self._epoch, self._order = -1, list(range(len(self._shards.files)))
        self._begin_epoch()

    def _begin_epoch(self) -> None:
        if self.should_shuffle:
            self._shuffler.shuffle(self._order)
        self._epoch += 1
        self._epoch_draws = self._shuffler.num_draws

    def _enter(self, shard: int) -> None:
        count = self._shards.num_samples[self._order[shard]]
        self._samples: Sequence[int] = self._shuffler.permutation(count) if self.should_shuffle else range(count)
        self._shard, self._sample = shard, 0
        self._ahead = {}

    def _seek(self, shard: int, sample: int) -> None:
        self._shuffler.seek(self._draws_before(shard))
        self._enter(shard)
        self._sample = sample

    def _draws_before(self, shard: int) -> int:
        passed = self._order[:shard] if self.should_shuffle else []
        return self._epoch_draws + sum(self._shards.num_samples[each] - 1 for each in passed)

    def _read_ahead(self) -> None:
        """Copy the tokens of the shard's next few batches, and keep them only if the shard has not changed."""
        shard, size = self._order[self._shard], self.B * self.T
        # If later batches are still here, `load_batch` has given this one before, and only this one is missing.
        count = 1 if self._ahead else max(1, min(AHEAD_BATCHES, AHEAD_TOKENS // size))
        tokens = self._mapped[shard] if shard in self._mapped else self._map(shard)
        batches = {}
        self._shards.watch.check((shard,))
        for place, sample in enumerate(self._samples[self._sample : self._sample + count], self._sample):
            start = int(sample) * self._stride + self.process_rank * size
            batches[place] = tokens[start : start + size + 1].astype(np.int64)
        self._shards.watch.check((shard,))
        self._ahead.update(batches)

    def _map(self, shard: int) -> Array:
        if len(self._mapped) == MAPPED_SHARDS:
            self._mapped.clear()
        tokens = self._shards.files[shard].map(self._shards.dtype, HEADER_BYTES, self._shards.sizes[shard])
        self._mapped[shard] = tokens
        return tokens


def _check_position(shards: _Shards, order: list[int], shard: int, sample: int) -> None:
    if not 0 <= shard < len(order):
        raise OptionError(f"The shard to resume at must be from 0 to {len(order) - 1}, but it is {shard}.")
    if not 0 <= sample <= (count := shards.num_samples[order[shard]]):
        raise OptionError(f"{shards.files[order[shard]].path} gives {count:,} batches, so it has no sample {sample}.")


def _read_state(state: Mapping[str, Any]) -> _LlmcState:
    # The version comes first, since a later one may have other fields.
    if isinstance(state, Mapping) and state.get("version", STATE_VERSION) != STATE_VERSION:
        raise OptionError(f"The state has version {state['version']}, not {STATE_VERSION}. Upgrade llm-corpora.")
    try:
        return msgspec.convert(state, _LlmcState)
    except msgspec.ValidationError as error:
        raise OptionError(f"This is not the state of an llm.c DataLoader ({error}). Give a state_dict().") from None


def _matching(filename_pattern: Location) -> list[str]:
    place = absolute(os.fspath(filename_pattern))
    pattern = os.path.join(place, "*.bin") if os.path.isdir(place) else place
    paths = local_matches(pattern)
    for folder in {Path(path).parent for path in paths or [pattern]}:
        refuse_unfinished(folder)
    if not paths:
        raise DataError(f"{filename_pattern} matches no file. Check the pattern.", "missing file")
    return paths


def _for_training(filename_pattern: Location, paths: list[str]) -> list[str]:
    """The paths to train on: all matches of a pattern, but only train of a folder whose shards all name a split."""
    place = absolute(os.fspath(filename_pattern))
    splits = splits_by_name(map(os.path.basename, paths)) if os.path.isdir(place) else None
    return [os.path.join(place, name) for name in training_split(place, splits, pattern="*.bin")] if splits else paths


def _open_shards(paths: list[str], stride: int) -> _Shards:
    files = [PinnedFile(path) for path in paths]
    headers = [read_header(path) for path in paths]
    for path, (dtype, size) in zip(paths, headers, strict=True):
        if dtype != headers[0][0]:
            raise DataError(
                f"{path} holds {dtype} but {paths[0]} holds {headers[0][0]}, so they come from two tokenizers. "
                "Narrow the pattern."
            )
        if size <= stride:
            raise DataError(
                f"{path} has {size:,} tokens, but one batch on every rank needs B * T * num_processes + 1 = "
                f"{stride + 1:,}. Lower B or T, or leave this shard out."
            )
    sizes = [size for _, size in headers]
    return _Shards(files, ChangeWatch(files), headers[0][0], sizes, [(size - 1) // stride for size in sizes])
