"""Records the versions of a stream's files in its state, so that the stream never resumes in a file that has changed.

`datasets` resumes by reading the current range of units again and skipping the rows that it gave before. In a file that
has changed, that would repeat or lose rows, and splice two versions. So the state holds a *mark* for each file of that
range that has been opened: a short hash of the file's name and version.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from datasets.iterable_dataset import _BaseExamplesIterable

from corpora.core.errors import InputChanged
from corpora.core.options import digest
from corpora.core.redaction import redact_url
from corpora.io.content import content_hash
from corpora.io.locations import File, is_local
from corpora.pipeline import Pipeline

State = dict[str, Any]

MAX_HASHED_BYTES = 512 << 20
"""A larger local file is identified by its stamp and not its content, since hashing it would delay its first row."""
_KEY = "inputs"
_MARK_LENGTH = 10


class _LiveState(State):
    """A state that collects in `loaded` the marks of every state that `datasets` loads into it.

    To resume, `datasets` loads the saved state. A `map` or `filter` then overwrites that with an earlier state, from
    which it replays its last batch, and which lacks the latest marks. Both are plain assignments to this dict.
    """

    def __init__(self, content: State, loaded: dict[int, str]) -> None:
        super().__init__(content)
        self._loaded = loaded

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == _KEY:
            self._loaded.update(_read_marks(self) | self._loaded)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # users' saved copies are plain dicts


class StatefulExamples(_BaseExamplesIterable):
    """Wraps the stock iterable of a builder, adds a key to its state, and passes that state to the generator."""

    def __init__(self, ex_iterable: Any, label: str) -> None:
        super().__init__()
        self.label = label
        self._state_dict: State | None = None
        self._loaded: dict[int, str] = {}
        self.ex_iterable = ex_iterable  # `datasets` looks for an inner iterable under this name

    def _init_state_dict(self) -> State:
        stock = self.ex_iterable._init_state_dict()
        self._state_dict = self.ex_iterable._state_dict = _LiveState({**stock, _KEY: ""}, self._loaded)
        return self._state_dict

    def __iter__(self) -> Iterator[Any]:
        return iter(self._with_state())

    @property
    def iter_arrow(self) -> Callable[[], Iterator[Any]] | None:
        return self.ex_iterable.iter_arrow and (lambda: self._with_state().iter_arrow())

    @property
    def num_shards(self) -> int:
        return self.ex_iterable.num_shards

    def shuffle_data_sources(self, *args: Any, **kwargs: Any) -> "StatefulExamples":
        return StatefulExamples(self.ex_iterable.shuffle_data_sources(*args, **kwargs), self.label)

    def shard_data_sources(self, *args: Any, **kwargs: Any) -> "StatefulExamples":
        return StatefulExamples(self.ex_iterable.shard_data_sources(*args, **kwargs), self.label)

    def reshard_data_sources(self) -> "StatefulExamples":
        return StatefulExamples(self.ex_iterable.reshard_data_sources(), self.label)

    def _with_state(self) -> Any:
        marks = self._loaded.copy()
        self._loaded.clear()
        if self._state_dict:
            _write_marks(self._state_dict, marks)
        if any(position >= self.num_shards for position in marks):
            raise _cannot_resume(self.label, "its files are fewer or shorter than when the state was saved")
        inner = copy.copy(self.ex_iterable)
        inner.kwargs = {**inner.kwargs, "state": inner._state_dict}
        return inner


class RangeMarks:
    """Writes a short mark into a stream's state for each file of the current range that it has begun to read.

    If the state was saved within this range, the marks are compared with those that it holds.
    """

    def __init__(self, pipeline: Pipeline, state: State, hashes: dict[str, str | None]) -> None:
        self._pipeline, self._state, self._hashes = pipeline, state, hashes
        self._position = state["shard_idx"]
        self._saved = _read_marks(state).get(self._position, "")
        self._marks = ""

    def add(self, unit: Any) -> None:
        # Include the unit in the mark, since it tells which piece of a file is read. Leave out a unit that is a whole
        # `File`, because its address may differ when the stream resumes.
        place = None if isinstance(unit, File) else repr(unit)
        if not (files := self._pipeline.source.files(unit)):
            return
        for file in files:
            mark = digest([place, file.name, self._version(file)])[:_MARK_LENGTH]
            if self._saved[len(self._marks) :][:_MARK_LENGTH] not in ("", mark):
                cause = "that file, or one before it, has changed since the state was saved"
                raise _cannot_resume(redact_url(file.url), cause)
            self._marks += mark
        ahead = {position: marks for position, marks in _read_marks(self._state).items() if position > self._position}
        _write_marks(self._state, {self._position: max(self._marks, self._saved, key=len), **ahead})

    def _version(self, file: File) -> object:
        """What identifies a file's version. For a local file that is its content, so a job can resume from a copy."""
        storage = self._pipeline.source.storage
        if file.url.startswith(storage.versions.immutable_roots) or not (version := storage.version(file.url)):
            return None
        if not is_local(file.url) or (version.size or 0) > MAX_HASHED_BYTES:
            return version.stamp or storage.stamped([file])[0].stamp  # `stamped` hashes a file that has no validator
        if file.url not in self._hashes:
            self._hashes[file.url] = content_hash(storage, file.url)
        return self._hashes[file.url]


def _read_marks(state: State) -> dict[int, str]:
    """The marks of each range, by its position in the stream. They are stored as one string, because the keys of a
    state cannot change."""
    entries = (entry.partition(":") for entry in state.get(_KEY, "").split())
    return {int(position): marks for position, _, marks in entries}


def _write_marks(state: State, marks: dict[int, str]) -> None:
    text = " ".join(f"{position}:{each}" for position, each in marks.items())
    state.update({_KEY: text})  # use `update`, because `_LiveState` takes an assignment for the loading of a state


def _cannot_resume(place: str, cause: str) -> InputChanged:
    return InputChanged(
        f"The stream cannot resume in {place}: {cause}. Restore the files, or start the stream without the state."
    )
