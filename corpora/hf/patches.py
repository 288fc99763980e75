"""The two things that our builders change in `datasets` itself, beside the hook."""

import tempfile
from pathlib import Path
from typing import Any

import datasets
from datasets.arrow_writer import ArrowWriter


def skip_streaming_patches(ours: type) -> None:
    """Keep `datasets` from patching the modules of our builders for streaming.

    We open remote files ourselves, and 3.6's patching writes a lock beside site-packages, which may be read-only.
    """
    stock = datasets.builder.extend_dataset_builder_for_streaming

    def extend(builder: Any) -> None:
        if not isinstance(builder, ours):
            stock(builder)

    datasets.builder.extend_dataset_builder_for_streaming = extend


def backport_push_to_hub() -> None:
    """Give streams a `push_to_hub` method before `datasets` 4.0, which added its own."""
    for kind in (datasets.IterableDataset, datasets.IterableDatasetDict):
        if not hasattr(kind, "push_to_hub"):
            kind.push_to_hub = push_to_hub


def push_to_hub(self: Any, *args: Any, **kwargs: Any) -> Any:
    """Write the stream to a temporary file, and upload that. The arguments are `Dataset.push_to_hub`'s."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(self, datasets.IterableDataset):
            return _written(self, Path(folder, "0.arrow")).push_to_hub(*args, **kwargs)
        splits = {split: _written(self[split], Path(folder, f"{number}.arrow")) for number, split in enumerate(self)}
        return datasets.DatasetDict(splits).push_to_hub(*args, **kwargs)


def _written(stream: Any, path: Path) -> Any:
    with ArrowWriter(features=stream.features, path=str(path)) as writer:
        # Write row by row, because 3.6 fails to batch a column that is null in some rows.
        for row in stream.with_format(None):
            writer.write(row)
        writer.finalize()
    return datasets.Dataset.from_file(str(path), split=stream.split)
