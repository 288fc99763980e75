"""From what users call a source to the source itself."""

import os
from typing import Any

from corpora.core.errors import OptionError, unknown
from corpora.registry import SOURCES, resolve
from corpora.sources.base import Source

# What training configs call WikiText.
ALIASES = {"wikitext": "wikitext-103-v1", "wikitext103": "wikitext-103-v1", "wikitext2": "wikitext-2-v1"}


def source_class(kind: str) -> type[Source[Any]]:
    if kind not in SOURCES:
        raise unknown("source", kind, SOURCES)
    return resolve(SOURCES[kind])


def parse_source(spec: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """The kind and options that a SOURCE stands for: a name, `name:variant`, or else a file, folder, glob or URL."""
    text = os.fspath(spec)
    name, colon, variant = text.partition(":")
    kind = ALIASES.get(name, name)
    if isinstance(spec, str) and kind in SOURCES and not variant.startswith("//"):
        option = source_class(kind).variant_option
        if colon and option is None:
            raise OptionError(f"The source {name} has no variants. Leave out {colon + variant!r}.")
        return kind, {option: variant} if colon and option else {}
    if text.replace("-", "_").replace(":", "_").isidentifier() and not os.path.exists(text):
        raise OptionError(f"{unknown('source', text, SOURCES)} No file or folder has that name either.")
    return "files", {"data_files": text}


def refuse_other_name(kind: str, name: object) -> None:
    """The option `name` picks another config of the same source, such as another WikiText, and never a variant."""
    option = source_class(kind).variant_option
    if option != "name" and SOURCES.get(str(name)) != SOURCES[kind]:
        remedy = f"Pass {option}= in its place" if option else "Leave out name"
        raise OptionError(f"The option name is {name!r}, which is not a config of {kind}. {remedy}.")
