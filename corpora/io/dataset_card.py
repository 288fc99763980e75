"""The YAML header of a dataset's card: its configs, the patterns of their files, and its licence."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from corpora.core.errors import OptionError, unknown

CARD_FILES = ("README.md", ".huggingface.yaml")
"""The second overrides the first, key by key."""
DEFAULT_CONFIG = "default"
MAX_LISTED_CONFIGS = 100
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
# The options of `datasets`' readers that ours have too, and what ours call them.
_READER_OPTIONS = {
    "sep": "delimiter",
    "delimiter": "delimiter",
    "names": "header",
    "column_names": "header",
    "encoding": "encoding",
    "field": "field",
    "sample_by": "sample_by",
    "quoting": "quoting",
}
_QUOTE_NONE = "3"
_NULLS = ("", "~", "null", "Null", "NULL")


class CardConfig(msgspec.Struct, frozen=True):
    name: str = DEFAULT_CONFIG
    folder: str = ""
    """Where its patterns start."""
    patterns: dict[str, list[str]] | None = None
    """The globs of each split. None if the names of the files are to tell the splits."""
    is_default: bool = False
    dialect: dict[str, Any] = {}
    """The fields of `Dialect` that the card sets."""


class DatasetCard(msgspec.Struct, frozen=True):
    configs: list[CardConfig] = []
    licenses: list[str] = []
    license_name: str = ""
    license_link: str = ""

    def config(self, name: str | None, place: str) -> CardConfig:
        """The config of that name, or else the default one. `place` names the repository in errors."""
        configs = {config.name: config for config in self.configs or [CardConfig()]}
        if name in configs:
            return configs[name]
        defaults = [each for each in configs.values() if each.is_default or each.name == DEFAULT_CONFIG]
        defaults = defaults if len(configs) > 1 else list(configs.values())
        if name is None and len(defaults) == 1:
            return defaults[0]
        valid = list(configs)
        if len(valid) > MAX_LISTED_CONFIGS:  # FineWeb-2 has 1,870
            from difflib import get_close_matches

            nearest = get_close_matches(name, valid, MAX_LISTED_CONFIGS, 0) if name else valid[:MAX_LISTED_CONFIGS]
            valid = [*sorted(nearest), f"and {len(valid) - MAX_LISTED_CONFIGS:,} more in its card"]
        if name is not None:
            raise unknown(f"config of {place}:", name, valid)
        raise OptionError(
            f"{place} has {'several default configs' if defaults else 'no default config'}. Name one with subset= "
            f"(--subset), or after a colon. Valid: {', '.join(valid)}."
        )


def parse_card(readme: bytes | None, standalone: bytes | None, place: str) -> DatasetCard:
    """From the contents of `CARD_FILES`, either of which may be absent."""
    import yaml

    header = _HEADER.match(readme or b"")
    try:
        # The base loader leaves every value as text. Others take the config `no`, for Norwegian, to mean False.
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        fields: dict[str, Any] = {}
        for content in filter(None, [header and header[1], standalone]):
            fields |= _mapping(yaml.load(content, loader) or {})
        # Old cards list the bare names of a loading script's configs, which say nothing of any files.
        entries = [entry for entry in _as_list(fields.get("configs")) if not isinstance(entry, str)]
        return DatasetCard(
            [_config(_mapping(entry)) for entry in entries],
            [each for each in _as_list(fields.get("license")) if isinstance(each, str)],
            *(str(fields.get(key, "")) for key in ("license_name", "license_link")),
        )
    except (yaml.YAMLError, msgspec.ValidationError, KeyError) as error:
        cause = f"an entry lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise OptionError(
            f"The YAML header of the card of {place} is not valid: {cause}. Name an earlier revision, or read its "
            "files directly, as in 'hf://datasets/OWNER/NAME/data/*.parquet'."
        ) from None


def _config(entry: Mapping[str, Any]) -> CardConfig:
    patterns: dict[str, list[str]] = {}
    for item in _as_list(entry.get("data_files")):
        pair = {"split": "train", "path": item} if isinstance(item, str) else _mapping(item)
        paths = msgspec.convert(_as_list(pair["path"]), list[str])
        patterns.setdefault(msgspec.convert(pair["split"], str), []).extend(paths)
    dialect = {ours: entry[theirs] for theirs, ours in _READER_OPTIONS.items() if theirs in entry}
    if dialect.pop("quoting", None) == _QUOTE_NONE:
        dialect["quoting"] = False
    if dialect.get("delimiter") == "\\t":  # pandas takes this for a regular expression, so cards get away with it
        dialect["delimiter"] = "\t"
    fields = {
        "name": entry["config_name"],
        "folder": entry.get("data_dir", ""),
        "patterns": patterns or None,
        "is_default": str(entry.get("default")).lower() in ("true", "yes"),
        "dialect": dialect,
    }
    return msgspec.convert(fields, CardConfig)


def _mapping(value: Any) -> dict[str, Any]:
    """A YAML mapping without its nulls."""
    return {key: each for key, each in msgspec.convert(value, dict[str, Any]).items() if each not in _NULLS}


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]
