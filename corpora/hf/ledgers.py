"""The ledger of a prepared dataset. It is stored beside the Arrow files, since `DatasetInfo` takes no extra field."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from corpora.core.accounting import Ledger, total
from corpora.core.errors import OptionError, unknown
from corpora.token_files.manifest import Manifest, read_manifest
from corpora.token_files.paths import builds_in

LEDGERS_NAME = "corpora_ledgers.json"
_ATTRIBUTE = "_corpora_ledger"


def ledger(dataset: Any, source: str | None = None) -> Ledger:
    """The `Ledger` of a prepared dataset or of a build: what was read, dropped and written.

    The counts are the same under `num_proc` and on a cache hit. A later `select`, `filter`, `map` or `train_test_split`
    does not change them.

    Args:
        dataset: What `load_dataset` or `corpora.pack` returned, or the folder of a build. A `DatasetDict` gives the sum
            over its splits. A build with `validation` gives its training split's counts, as `corpora.build` does. A
            stream has no ledger.
        source: The name of one source of a build, to get only that source's counts.

    >>> print(corpora.ledger(load_dataset("redpajama_v2", "demo", split="train")))  # doctest: +SKIP
    """
    if isinstance(dataset, str | os.PathLike):
        folder = Path(dataset).expanduser()
        manifest = read_manifest(builds_in(folder)[0])
        return manifest.counts() if source is None else _of_source(manifest, source, folder)
    if source is not None:
        raise OptionError("source= picks one of the sources of a build. Pass the build's folder, or leave it out.")
    if isinstance(dataset, Mapping):
        # Count each preparation once. The parts that `train_test_split` cuts from one preparation share its ledger.
        parts = {
            name if hasattr(part, _ATTRIBUTE) else (*_ledger_paths(part), str(getattr(part, "split", ""))): part
            for name, part in dataset.items()
        }
        return total(map(ledger, parts.values()))
    if hasattr(dataset, _ATTRIBUTE):
        return total([getattr(dataset, _ATTRIBUTE)])
    paths = _ledger_paths(dataset)
    if paths and all(path.exists() for path in paths):
        return total(of_split(parse_ledgers(path.read_text()), dataset.split) for path in paths)
    raise OptionError(
        "This dataset has no ledger. Pass a build's folder, or what corpora.pack or load_dataset returned for one of "
        "our builders. "
        'A stream logs its counts as it goes: call logging.getLogger("corpora").setLevel("INFO"), and add a handler.'
    )


def _of_source(manifest: Manifest, source: str, folder: Path) -> Ledger:
    names, ledgers = [each.name for each in manifest.sources], manifest.counts_by_source()
    if source not in names:
        raise unknown(f"source of {folder}", source, names)
    if source not in ledgers:
        raise OptionError(
            f"{folder} has one ledger for all its sources, as builds of format version 1 do. Leave out source=, or "
            "build it again with --overwrite."
        )
    return ledgers[source]


def _ledger_paths(dataset: Any) -> list[Path]:
    """The ledger files beside a dataset's cache files. A concatenation of several preparations has several."""
    files = getattr(dataset, "cache_files", [])
    return list(dict.fromkeys(Path(file["filename"]).with_name(LEDGERS_NAME) for file in files))


def attach_ledger(dataset: Any, counts: Ledger) -> None:
    """Store the ledger on the dataset, so that `ledger` also works without cache files, as with `keep_in_memory`."""
    setattr(dataset, _ATTRIBUTE, counts)


def parse_ledgers(text: str) -> dict[str, Ledger]:
    return {split: Ledger(**counts) for split, counts in json.loads(text).items()}


def split_names(split: object, available: Mapping[str, object]) -> list[str]:
    """The splits that an expression such as `train[:10%]+test` draws on."""
    names = {part.partition("[")[0].strip("() ") for part in str(split).split("+")}
    return [name for name in available if name in names or str(split) == "all"]


def of_split(ledgers: Mapping[str, Ledger], split: object) -> Ledger:
    return total(ledgers[name] for name in split_names(split, ledgers) or ledgers)
