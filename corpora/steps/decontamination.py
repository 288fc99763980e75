"""The step behind the option `decontaminate`. `corpora.signals.overlap` defines when a document overlaps a question."""

from collections.abc import Sequence, Set
from typing import Any

import msgspec
import pyarrow as pa
import xxhash

from corpora.core.arrays import to_arrow
from corpora.core.documents import TEXT, Documents
from corpora.core.ragged import Array
from corpora.core.step import Outcome, Step
from corpora.signals import MAX_DOCUMENT_BYTES, Benchmark, OverlapIndex, build_index, load_kernels
from corpora.signals.batches import text_batch

MATCH = "match"


class Questions:
    """The benchmarks of one `decontaminate` option. All the sources of a command share them, and so one index.

    Their questions are Arrow arrays, which are hashed and indexed without a copy.
    """

    def __init__(self, benchmarks: Sequence[Benchmark]) -> None:
        self._benchmarks = benchmarks
        self._index: OverlapIndex | None = None
        self.identity = [
            {"name": each.name, "questions": len(each.questions), "digest": _digest(each)} for each in benchmarks
        ]
        """What stands for them in cache keys and manifests. It follows their content, wherever that is stored."""

    def index(self) -> OverlapIndex:
        """Built on first use, since a dataset that is in the cache needs none."""
        if self._index is None:
            self._index, self._benchmarks = build_index(self._benchmarks), ()
        return self._index

    def __deepcopy__(self, memo: object) -> "Questions":
        """`datasets` copies a stream for each epoch and each transform, and the copies can share the index."""
        return self


def _digest(benchmark: Benchmark) -> str:
    texts = text_batch(benchmark.questions)
    hasher = xxhash.xxh3_128(msgspec.json.encode(benchmark.choices))
    for array in (texts.ends.astype("<i8"), texts.data):
        hasher.update(array.data)
    return hasher.hexdigest()


class Decontaminate(Step):
    name = "decontaminate"
    max_text_bytes = MAX_DOCUMENT_BYTES

    def __init__(self, questions: Questions, *, shows_match: bool) -> None:
        self._questions, self._shows_match = questions, shows_match

    @property
    def needs(self) -> Set[str]:
        return {TEXT}

    @property
    def adds(self) -> pa.Schema:
        return pa.schema({MATCH: pa.string()} if self._shows_match else {})

    def settings(self) -> list[Any]:
        return self._questions.identity

    def prepare(self) -> None:
        self._questions.index()
        load_kernels("overlap")

    def __call__(self, documents: Documents) -> Outcome:
        index = self._questions.index()
        items = index.find(documents.column(TEXT))
        benchmarks = index.benchmark_of(items)
        drops: dict[str, Array] = {}
        for number, name in enumerate(index.names):
            reason = f"overlaps {name}"  # which two benchmarks share if their files have one name
            drops[reason] = drops.get(reason, False) | (benchmarks == number)
        if not self._shows_match:
            return Outcome(drops=drops)
        return Outcome({MATCH: index.item_texts.take(to_arrow(items, items >= 0)).cast(pa.string())}, drops)
