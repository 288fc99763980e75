"""A tokenizer's files, and whether `AutoTokenizer` would use its `tokenizer.json` as it stands.

Importing `transformers` takes as long as tokenizing 200 MB, so we read the file ourselves where that is provably the
same. But most classes rebuild the tokenizer from its vocabulary, and `tokenizer_config.json` can change it further. So
every setting must be known, and the file must already be what the class would build. In any doubt, the answer is no.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from corpora.core.errors import OptionError
from corpora.tokenization.patterns import SPLITS
from corpora.tokenization.structure import AddedToken, Step, Structure, byte_level
from corpora.tokenization.template import Template

TOKENIZER_FILE = "tokenizer.json"
SETTINGS_FILES = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "config.json")

_ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
_TOKEN_LISTS = ("additional_special_tokens", "extra_special_tokens")
_KNOWN_SETTINGS = {
    *_ROLES,
    *_TOKEN_LISTS,
    *["add_bos_token", "add_eos_token", "add_prefix_space", "added_tokens_decoder", "split_special_tokens"],
    *["backend", "chat_template", "clean_up_tokenization_spaces", "errors", "is_local", "local_files_only"],
    *["max_length", "model_input_names", "model_max_length", "name_or_path", "pad_to_multiple_of", "pad_token_type_id"],
    *["padding_side", "special_tokens_map_file", "stride", "tokenizer_class", "trim_offsets", "truncation_side"],
    *["truncation_strategy", "vocab_size"],
}


class FolderSettings(NamedTuple):
    """The content of `SETTINGS_FILES`, each empty if absent."""

    tokenizer: dict[str, Any]
    special_tokens: dict[str, Any]
    added_tokens: dict[str, Any]
    model: dict[str, Any]


class _Class(NamedTuple):
    """What a `transformers` class builds. Without `splits`, it takes the file as it is."""

    model_types: tuple[str, ...]
    """Those that do not overrule the class. The first implies it."""
    roles: dict[str, str]
    normalizers: tuple[Step, ...] = ()
    splits: list[Step] | None = None


_END = dict.fromkeys(("bos_token", "eos_token", "unk_token"), "<|endoftext|>")
_GENERIC = _Class(("", "gpt2", "gpt_neox", "llama"), {})
_NFC = ({"type": "NFC"},)
_CLASSES = {
    "PreTrainedTokenizer": _GENERIC,
    "TokenizersBackend": _GENERIC,
    "GPT2Tokenizer": _Class(("gpt2", "gpt_neo", "gptj", "llama"), _END, (), []),
    "GPTNeoXTokenizer": _Class(("gpt_neox",), _END | {"pad_token": "<|padding|>"}, _NFC, []),
    "Qwen2Tokenizer": _Class(
        ("qwen2", "qwen3"),
        dict.fromkeys(("eos_token", "unk_token", "pad_token"), "<|endoftext|>"),
        _NFC,
        SPLITS["qwen2"],
    ),
    "RobertaTokenizer": _Class(
        ("roberta",), dict(zip(_ROLES, ("<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"), strict=True)), (), []
    ),
}


def read_settings(folder: Path) -> FolderSettings:
    return FolderSettings(*(_read_object(folder / name) for name in SETTINGS_FILES))


def named_roles(settings: FolderSettings) -> dict[str, str | None]:
    """The tokens that the files name as EOS, padding and so on."""
    named = settings.tokenizer | settings.special_tokens
    return {role: _content(named[role]) for role in _ROLES if role in named}


def roles_if_unchanged(source: bytes, structure: Structure, settings: FolderSettings) -> dict[str, str | None] | None:
    """The special tokens by role, if `AutoTokenizer` would give the ids of this file. Otherwise None."""
    name = _class_name(settings)
    if name is None or not set(settings.tokenizer) | set(settings.special_tokens) <= _KNOWN_SETTINGS:
        return None
    roles = {**_CLASSES[name].roles, **named_roles(settings)}
    unchanged = (
        not settings.tokenizer.get("split_special_tokens")
        and _keeps_added_tokens(name, source, structure, settings, roles)
        and _keeps_steps(name, structure, settings.tokenizer, roles)
    )
    return roles if unchanged else None


def _class_name(settings: FolderSettings) -> str | None:
    model_type = settings.model.get("model_type")
    stated = settings.tokenizer.get("tokenizer_class") or settings.model.get("tokenizer_class")
    if not stated:
        return next((name for name, kind in _CLASSES.items() if model_type and kind.model_types[0] == model_type), None)
    name = str(stated).removesuffix("Fast")
    is_known = name in _CLASSES and stated != "PreTrainedTokenizer" and "auto_map" not in settings.model
    return name if is_known and model_type in (None, *_CLASSES[name].model_types) else None


def _keeps_added_tokens(
    name: str, source: bytes, structure: Structure, settings: FolderSettings, roles: dict[str, str | None]
) -> bool:
    """Whether every file that lists or names an added token says what `tokenizer.json` says."""
    listed = {str(token.id): _flags(token) for token in structure.added}
    written = msgspec.json.decode(source, type=dict[str, msgspec.Raw]).get("added_tokens", b"[]")
    if {str(token.id): _flags(token) for token in msgspec.json.decode(written, type=list[AddedToken])} != listed:
        return False
    if settings.tokenizer.get("added_tokens_decoder", listed) != listed:
        return False
    tokens = {token.content: token for token in structure.added}
    if any(text not in tokens or tokens[text].id != number for text, number in settings.added_tokens.items()):
        return False
    mentions: list[Any] = list(roles.values())
    for file in (settings.tokenizer, settings.special_tokens):
        if any(_content(file[role]) != roles[role] for role in _ROLES if role in file):
            return False
        if any(file.get(key) and not isinstance(file[key], list) for key in _TOKEN_LISTS):
            return False
        mentions += [file.get(role) for role in _ROLES] + [item for key in _TOKEN_LISTS for item in file.get(key) or []]
    # Beside such a list, `special_tokens_map.json` is not read, so it must name nothing new.
    only_mapped = set(_ROLES) & set(settings.special_tokens) - set(settings.tokenizer)
    if "added_tokens_decoder" in settings.tokenizer and only_mapped:
        return False
    for mention in filter(None, mentions):
        token = tokens.get(_content(mention) or "")
        if token is None or not token.special:
            return False
        if isinstance(mention, dict) and any(mention.get(key, value) != value for key, value in _flags(token).items()):
            return False
        # This class adds its special tokens again, without their flags.
        if name == "Qwen2Tokenizer" and token != AddedToken(token.id, token.content, special=True):
            return False
    return True


def _keeps_steps(name: str, structure: Structure, settings: dict[str, Any], roles: dict[str, str | None]) -> bool:
    kind, template = _CLASSES[name], structure.template or Template()
    for key, ids in (("add_bos_token", template.before), ("add_eos_token", template.after)):
        if key in settings and bool(settings[key]) != bool(ids):
            return False
    add_prefix_space = bool(settings.get("add_prefix_space"))
    if kind.splits is None:
        return all(
            step.get("add_prefix_space", add_prefix_space) == add_prefix_space for step in structure.pre_tokenizers
        )
    expected = Template()
    if name == "RobertaTokenizer":
        added = {token.content: (token.id,) for token in structure.added}
        expected = Template(added.get(roles["cls_token"] or "", ()), added.get(roles["sep_token"] or "", ()))
    steps = [*kind.splits, byte_level(add_prefix_space=add_prefix_space, use_regex=not kind.splits)]
    built = ({"type": "BPE"}, list(kind.normalizers), steps, expected)
    return built == (structure.model, structure.normalizers, structure.pre_tokenizers, structure.template)


def _flags(token: AddedToken) -> dict[str, Any]:
    """An added token as `tokenizer_config.json` spells it."""
    return {key: value for key, value in msgspec.structs.asdict(token).items() if key != "id"}


def _content(token: Any) -> str | None:
    content = token.get("content") if isinstance(token, dict) else token
    return None if content is None else str(content)


def _read_object(path: Path) -> dict[str, Any]:
    try:
        # Not msgspec, which refuses the `Infinity` that some configs hold.
        content = json.loads(path.read_bytes()) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise OptionError(f"{path} cannot be read as JSON ({error}). Save or download the tokenizer again.") from None
    if not isinstance(content, dict):
        raise OptionError(f"{path} holds no JSON object. Save or download the tokenizer again.")
    return content
