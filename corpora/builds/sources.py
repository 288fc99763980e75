"""The sources of a build, as its format version reads them."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from corpora.routing import Input, SourceEntry, SourceSpec, make_inputs, parse_sources
from corpora.sources.base import Source
from corpora.sources.conversations import refuse_in_build
from corpora.sources.data_files import DataFiles
from corpora.sources.files import Files
from corpora.tokenization.tokenizer import Tokenizer

_REDPAJAMA = "redpajama_v2"
_REDPAJAMA_ONLY_IN_VERSION_1 = ("filters", "report", "dedup", "exclude", "columns")


def build_inputs(
    specs: SourceSpec | Sequence[SourceSpec],
    shared: Mapping[str, Any],
    tokenizer: Tokenizer | None,
    is_output: Callable[[str], bool] | None,
    build_options: Iterable[str],
    version: int,
) -> list[Input]:
    """As `make_inputs`. `is_output` tells the build's own files, since its folder may lie among its inputs."""

    def adapt(source: Source[Any]) -> Source[Any]:
        refuse_in_build(source)
        if version == 1 and isinstance(source, Files):
            # Version 1 found a folder's files by other rules, and quotation marks enclosed cells by default.
            source = dataclasses.replace(source, quoting=source.quoting is not False, _is_version_1=True)
        return dataclasses.replace(source, _is_output=is_output) if isinstance(source, DataFiles) else source

    entries = parse_sources(specs, shared.get("data_dir"), is_output)
    if version == 1 and any(entry.kind == _REDPAJAMA for entry in entries):
        entries, shared = _routed_as_in_version_1(entries, shared)
    inputs = make_inputs(entries, shared, tokenizer, other_options=build_options, adapt=adapt)
    for each in inputs:
        if version == 1 and isinstance(each.source, Files):  # version 1 recorded only true or false
            each.record.selection["quoting"] = each.source.quoting
    return inputs


def _routed_as_in_version_1(
    entries: list[SourceEntry], shared: Mapping[str, Any]
) -> tuple[list[SourceEntry], dict[str, Any]]:
    """Give RedPajama-V2 alone the options that only it got in version 1, so that a repair finds the same documents."""
    own = {name: value for name, value in shared.items() if name in _REDPAJAMA_ONLY_IN_VERSION_1}
    entries = [entry._replace(options=own | entry.options) if entry.kind == _REDPAJAMA else entry for entry in entries]
    return entries, {name: value for name, value in shared.items() if name not in own}
