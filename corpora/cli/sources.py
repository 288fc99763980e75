"""What the commands that read text share: their SOURCE arguments, the file of `--sources`, and the sources' flags."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from corpora.cli import flags
from corpora.cli.topics import flags_of, source_flags
from corpora.core.errors import OptionError

source_arguments = flags.together(
    click.argument("source", nargs=-1),
    click.option(
        "--sources",
        "sources_file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A YAML or JSON list of sources, each a mapping of `source` and its own options.",
    ),
)


def reading_flags(*, without: Iterable[str] = ()) -> list[click.Option]:
    """The flags that choose, read and clean the documents of any source."""
    from corpora.routing import Use
    from corpora.steps.cleaning import Cleaning

    cleaning = flags_of(Cleaning, "Cleaning", without=without)
    return [*cleaning, *flags_of(Use, "Reading", without=["eos", *without]), *source_flags(without=without)]


def pop_sources(options: dict[str, Any]) -> list[Any]:
    """Take `source_arguments` out of `options`, as the library's `sources`."""
    path = options.pop("sources_file", None)
    return [*options.pop("source", ()), *(_read_sources(path) if path else [])]


def _read_sources(path: Path) -> list[Any]:
    import yaml

    class Loader(yaml.SafeLoader):
        """Reads numbers with leading zeros as decimal. Users write shard 10 as 0010, which YAML takes for octal."""

    Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"0\d+$"), "0")
    Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value))
    is_json = path.suffix.lower() == ".json"
    try:
        entries = json.loads(path.read_bytes()) if is_json else yaml.load(path.read_bytes(), Loader)
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise OptionError(f"{path} is not valid {'JSON' if is_json else 'YAML'}: {cause}") from None
    if not isinstance(entries, list) or not all(isinstance(entry, dict | str) for entry in entries):
        raise OptionError(f"{path} must hold a list of mappings, such as `- {{source: c4, num_shards: 2}}`.")
    # A key may be spelt as its flag is.
    names = {flag.opts[0].removeprefix("--"): flag.name for flag in reading_flags()}
    return [
        {names.get(key, str(key).replace("-", "_")): value for key, value in entry.items()}
        if isinstance(entry, dict)
        else entry
        for entry in entries
    ]
