"""Whether a call of `load_dataset` means our builder, or a user's data folder that has the same name."""

import os
from collections.abc import Mapping
from typing import Any

from corpora.registry import BUILDERS, resolve

# Options of ours that `datasets` takes for any folder, or for a folder of CSV or text files.
_ALSO_STOCK = {
    *("name", "data_dir", "data_files", "revision", "token", "storage_options", "trust_remote_code"),
    *("delimiter", "encoding", "quoting", "sample_by"),
}
# Options of ours that `datasets` takes for a folder of Parquet files.
_ALSO_PARQUET = {"columns", "filters"}


def is_for_builder(name: str, config_name: str | None, options: Mapping[str, Any]) -> bool:
    """True if the call has one of the builder's config names, or an option that would not work on the folder."""
    builder = resolve(BUILDERS[name])
    if config_name in builder.builder_configs:
        return True
    given = {option for option, value in options.items() if value is not None}
    ours = given & {option for config in builder.builder_configs for option in builder.option_names(config)}
    if ours - _ALSO_STOCK - _ALSO_PARQUET:
        return True
    if config_name is not None or builder.DEFAULT_CONFIG_NAME is None:  # the builder could only refuse the call
        return False
    if "data_dir" in ours and not _is_subfolder(os.fspath(options["data_dir"]), name):
        return True
    if "filters" in ours and _are_rules(options["filters"]):
        return True
    return bool(ours & _ALSO_PARQUET) and not _holds_parquet(name)


def _is_subfolder(path: str, folder: str) -> bool:
    return not os.path.isabs(path) and os.path.isdir(os.path.join(folder, path))


def _are_rules(filters: Any) -> bool:
    """Our filters are strings. Parquet's are tuples or expressions."""
    return all(isinstance(each, str) for each in (filters if isinstance(filters, list | tuple | set) else [filters]))


def _holds_parquet(folder: str) -> bool:
    return any(name.endswith(".parquet") for _, _, names in os.walk(folder) for name in names)
