"""From what users call a source to the source itself."""

import os
import re
from collections.abc import Callable
from typing import Any

from corpora.core.errors import DataError, OptionError, unknown
from corpora.io.formats import format_of
from corpora.io.locations import absolute
from corpora.io.storage import MISSING_FILE
from corpora.registry import NAMED_CORPORA, SOURCES, resolve
from corpora.sources.base import Source

# What training configs call WikiText.
ALIASES = {"wikitext": "wikitext-103-v1", "wikitext103": "wikitext-103-v1", "wikitext2": "wikitext-2-v1"}
_LIKE_HUB_DATASET = re.compile(r"(?P<owner>\w[\w-]*)/\w[\w.-]*(:[\w.-]+)?", re.ASCII)


def source_class(kind: str) -> type[Source[Any]]:
    if kind not in SOURCES:
        raise unknown("source", kind, SOURCES)
    return resolve(SOURCES[kind])


def parse_source(
    spec: str | os.PathLike[str], data_dir: Any = None, is_output: Callable[[str], bool] | None = None
) -> tuple[str, dict[str, Any]]:
    """The kind and options that a SOURCE stands for: a name, `name:variant`, or else a file, folder, glob or URL.

    The names of Hub datasets give way to a path that exists, since such a command read that path before they had a
    meaning. The command's own `data_dir` and output are no such paths.
    """
    text = os.fspath(spec)
    name, colon, variant = text.partition(":")
    kind = ALIASES.get(name, name)
    is_name = isinstance(spec, str) and not variant.startswith("//")
    if name in ("hf", "hub", *NAMED_CORPORA) and _is_input_path(text, data_dir, is_output):
        is_name = False
    if is_name and name == "hf" and colon:
        repo, colon, subset = variant.partition(":")
        return "hub", {"repo": repo, "subset": subset} if colon else {"repo": repo}
    if is_name and kind in SOURCES:
        option = source_class(kind).variant_option
        if colon and option is None:
            raise OptionError(f"The source {name} has no variants. Leave out {colon + variant!r}.")
        return kind, {option: variant} if colon and option else {}
    if text.replace("-", "_").replace(":", "_").isidentifier() and not os.path.exists(text):
        raise OptionError(f"{unknown('source', text, SOURCES)} No file or folder has that name either.")
    like = _LIKE_HUB_DATASET.fullmatch(text)
    if like and is_name and data_dir is None and format_of(text) is None and not os.path.lexists(like["owner"]):
        remedy = f"Check the path, or write hf:{text} for a dataset on the Hub"
        raise DataError(f"{absolute(text)} matches no file. {remedy}.", MISSING_FILE)
    return "files", {"data_files": text}


def _is_input_path(text: str, data_dir: Any, is_output: Callable[[str], bool] | None) -> bool:
    path = os.path.abspath(text)
    copy = os.path.realpath(absolute(os.fspath(data_dir))) if isinstance(data_dir, str | os.PathLike) else None
    if not os.path.exists(path) or os.path.realpath(path) == copy:
        return False
    return not (is_output and _holds_only_output(path, is_output))


def _holds_only_output(path: str, is_output: Callable[[str], bool]) -> bool:
    """The first run with `--out fineweb/small` makes a folder `fineweb`, and the second must still mean the corpus."""
    if is_output(path):
        return True
    below = os.listdir(path) if os.path.isdir(path) and not os.path.islink(path) else []
    return bool(below) and all(_holds_only_output(os.path.join(path, name), is_output) for name in below)


def refuse_other_name(kind: str, name: object) -> None:
    """The option `name` picks another config of the same source, such as another WikiText, and never a variant."""
    option = source_class(kind).variant_option
    if option != "name" and SOURCES.get(str(name)) != SOURCES[kind]:
        remedy = f"Pass {option}= in its place" if option else "Leave out name"
        raise OptionError(f"The option name is {name!r}, which is not a config of {kind}. {remedy}.")
