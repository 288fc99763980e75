"""From what a user gives as `tokenizer` to its definition."""

import codecs
import copy
import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers

from corpora.core.errors import OptionError, warn
from corpora.tokenization.definition import Definition, define_json, define_python, summarize
from corpora.tokenization.folders import TOKENIZER_FILE, named_roles, read_settings, roles_if_unchanged
from corpora.tokenization.other_forms import explain_file, explain_folder
from corpora.tokenization.remembering import remembered
from corpora.tokenization.structure import read_structure
from corpora.tokenization.tiktoken_encoding import define_tiktoken

_ON_THE_WAY_TO_THE_BACKEND = (
    *("__call__", "_call_one", "encode_plus", "_encode_plus", "batch_encode_plus", "_batch_encode_plus"),
    *("_convert_encoding", "_switch_to_input_mode", "set_truncation_and_padding"),
)


class Loaded(NamedTuple):
    definition: Definition
    name: str
    eos_id: int | None = None
    pad_id: int | None = None
    split_special_tokens: bool = False
    eos_choices: tuple[str, ...] = ()


class _Roles(NamedTuple):
    """What `roles_if_unchanged` found."""

    by_role: dict[str, str | None] | None


def load(spec: Any, token: str | bool | None) -> Loaded:
    if isinstance(spec, tokenizers.Tokenizer):
        return Loaded(_define(spec.to_str().encode(), "tokenizer"), "tokenizer", None, None, spec.encode_special_tokens)
    if "tiktoken" in sys.modules and isinstance(spec, sys.modules["tiktoken"].Encoding):
        definition = define_tiktoken(spec)
        return Loaded(definition, spec.name, definition.token_id("<|endoftext|>"))
    if not isinstance(spec, str | os.PathLike):
        return _from_object(spec, _short_name(getattr(spec, "name_or_path", "")) or type(spec).__name__)
    location = os.path.expanduser(spec)
    path, name = Path(location), _short_name(location)
    if os.path.isfile(path):
        loaded = _from_file(path, name)
        return _with_eos_choices(loaded, path.parent) if path.name == TOKENIZER_FILE else loaded
    if not location or not (os.path.isdir(path) or (isinstance(spec, str) and not path.is_absolute())):
        raise OptionError(
            f"The tokenizer {location!r} does not exist. Give a Hub name, a folder or a {TOKENIZER_FILE}."
        )
    if not os.path.isdir(path):
        return _from_hub(location, token)
    return _with_eos_choices(_from_folder(path, name) or _from_object(_auto_tokenizer(location, path), name), path)


def load_with_transformers(location: str, token: str | bool | None) -> Any:
    """The `transformers` tokenizer of a folder or a Hub name, from the same files that `load` reads."""
    if os.path.isdir(location):
        return _auto_tokenizer(location, Path(location))
    from corpora.tokenization.hub import hub_snapshot

    snapshot = hub_snapshot(location, token)
    snapshot.fetch_for_transformers()
    return _auto_tokenizer(location, snapshot.folder, snapshot.commit)


def _from_hub(name: str, token: str | bool | None) -> Loaded:
    from corpora.tokenization.hub import hub_snapshot  # here, so that a local tokenizer imports nothing of the Hub

    snapshot = hub_snapshot(name, token)
    loaded = _from_folder(snapshot.folder, name)
    if loaded is None:
        snapshot.fetch_for_transformers()
        loaded = _from_object(_auto_tokenizer(name, snapshot.folder, snapshot.commit), name)
    return _with_eos_choices(loaded, snapshot.folder)


def _from_file(path: Path, name: str) -> Loaded:
    """The file as it stands. Its neighbours only say which tokens are the EOS and the padding."""
    definition = _define(_read(path), name)
    if path.name != TOKENIZER_FILE:
        return Loaded(definition, name)
    settings = read_settings(path.parent)
    roles = named_roles(settings)
    eos_id = _role_id(definition, roles, "eos_token")
    stated = settings.model.get("eos_token_id")
    if eos_id is None and isinstance(stated, int) and 0 <= stated < definition.vocab_size:
        eos_id = stated
    return Loaded(definition, name, eos_id, _role_id(definition, roles, "pad_token"))


def _from_folder(folder: Path, name: str) -> Loaded | None:
    """None where only `transformers` can tell what the folder means."""
    path = folder / TOKENIZER_FILE
    if not path.is_file():
        return None
    settings = read_settings(folder)
    if not settings.tokenizer.get("tokenizer_class") and not settings.model:
        return _from_file(path, name)
    source = _read(path)
    roles = remembered(
        _Roles, source, settings, lambda: _Roles(roles_if_unchanged(source, read_structure(source), settings))
    ).by_role
    if roles is None:
        return None
    definition = _define(source, name)
    return Loaded(definition, name, _role_id(definition, roles, "eos_token"), _role_id(definition, roles, "pad_token"))


def _with_eos_choices(loaded: Loaded, folder: Path) -> Loaded:
    """A chat model's config lists every id that stops generation, and does not say which of them ends a document."""
    stated = read_settings(folder).model.get("eos_token_id") if loaded.eos_id is None else None
    if not isinstance(stated, list):
        return loaded
    ids = [each for each in stated if isinstance(each, int) and 0 <= each < loaded.definition.vocab_size]
    return loaded._replace(eos_choices=tuple(filter(None, map(loaded.definition.token_text, ids))))


def _from_object(original: Any, name: str) -> Loaded:
    if not (callable(original) and hasattr(original, "get_vocab")):
        raise OptionError(
            f"tokenizer must be a Hub name, a folder, a {TOKENIZER_FILE}, or a tokenizer of `transformers`, "
            f"`tokenizers` or tiktoken, but its type is {type(original).__name__}. "
            "If it was made from a file, give that file to learn how to convert it."
        )
    try:
        source = None if _has_own_code(original) else original.backend_tokenizer.to_str().encode()
    except Exception:  # A step of the backend is written in Python, and `tokenizers` raises nothing more specific.
        source = None
    definition = _define(source, name) if source else define_python(_copy(original, name), name)
    splits = bool(getattr(original, "split_special_tokens", False))
    return Loaded(definition, name, original.eos_token_id, original.pad_token_id, splits)


def _has_own_code(original: Any) -> bool:
    """Whether calling it can give other ids than its `tokenizers` backend does."""
    owners = [kind for kind in type(original).__mro__ if not kind.__module__.startswith("transformers.tokenization_")]
    overrides = any(method in vars(owner) for owner in (original, *owners) for method in _ON_THE_WAY_TO_THE_BACKEND)
    return overrides or not getattr(original, "is_fast", False)


def _copy(original: Any, name: str) -> Any:
    try:
        return copy.deepcopy(original)
    except Exception as error:
        raise OptionError(
            f"The tokenizer {name} cannot be copied ({error}), so it could not reach a worker. Make it picklable."
        ) from error


def _auto_tokenizer(location: str, folder: Path, commit: str | None = None) -> Any:
    """`transformers`' reading of the files in `folder`. It makes no request, since it takes a failed one for a 404."""
    from transformers import AutoTokenizer

    other_form = None if (folder / TOKENIZER_FILE).is_file() else explain_folder(folder)
    # It corrects the config.json of some repositories by their name, so it is given the name where there is that file.
    place = location if (folder / "config.json").is_file() else os.fspath(folder)
    try:
        original = AutoTokenizer.from_pretrained(place, revision=commit, local_files_only=True, trust_remote_code=False)
    except Exception as error:  # Each class fails in its own way.
        cause = other_form or " ".join(str(error).split())
        raise OptionError(
            f"`transformers` cannot load the tokenizer {location!r}: {cause} "
            "If it needs its own code, load it yourself and pass the object."
        ) from error
    # Given only a model's config, `transformers` 5 makes a tokenizer without a vocabulary and says nothing.
    if len(original) <= len(original.added_tokens_decoder) + 1:
        remedy = other_form or "Save the tokenizer there with `save_pretrained`."
        raise OptionError(f"{location} holds no vocabulary that `transformers` finds. {remedy}")
    return original


def _read(path: Path) -> bytes:
    """The content of a valid `tokenizer.json`."""
    source = b""
    try:
        source = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        summarize(source)
    except (OSError, ValueError) as error:
        explanation = explain_file(path) or (
            f"It starts with {source[:40]!r}, and reading it fails: {error}. "
            "If it is cut or damaged, download it again. Otherwise give the tokenizer's folder."
        )
        raise OptionError(f"{path} is not a {TOKENIZER_FILE}. {explanation}") from None
    return source


def _define(source: bytes, name: str) -> Definition:
    if summarize(source).has_dropout:
        warn(f"The tokenizer {name} has BPE dropout, which gives other ids on each run. It is switched off here.")
    return define_json(source, name)


def _role_id(definition: Definition, roles: dict[str, str | None], role: str) -> int | None:
    text = roles.get(role)
    return None if text is None else definition.token_id(text)


def _short_name(location: str) -> str:
    """A Hub name, or the last part of a path: a manifest must not tell where its maker keeps files."""
    is_path = os.path.exists(location) or not re.fullmatch(r"(\w[\w.-]*(/[\w.-]+)?)?", location)
    return os.path.basename(os.path.abspath(location)) if is_path else location
