"""What a tokenizer is, apart from its options: a `tokenizer.json`, or a Python object that encodes for itself."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import xxhash

from corpora.core.errors import OptionError
from corpora.tokenization.cuts import Cut, find_cut
from corpora.tokenization.engines import Engine, PythonEngine, ReferenceEngine
from corpora.tokenization.fast import checked_fast_engine
from corpora.tokenization.probe import PROBE_TEXTS
from corpora.tokenization.remembering import remembered
from corpora.tokenization.structure import has_dropout, load_backend, read_structure
from corpora.tokenization.template import Template, find_template
from corpora.tokenization.translation import Unsuited

_WITHOUT_EFFECT = {"name_or_path", "model_max_length", "padding_side", "truncation_side", "verbose", "chat_template"}


class Encoder(NamedTuple):
    """An engine, and how to use it."""

    engine: Engine
    cut: Cut | None
    template: Template
    """What is still to be put around the engine's ids."""
    description: str


@dataclass(frozen=True)
class Definition:
    """Picklable, since it holds no engine."""

    content: str
    """A digest of all that decides the ids."""
    vocabulary: str
    vocab_size: int
    template: Template
    special_tokens: tuple[str, ...] = field(repr=False, compare=False)
    control_ids: tuple[int, ...] = field(repr=False, compare=False)
    """The ids of the special tokens but for the unknown token, which also stands for ordinary characters."""

    def encoder(self, *, add_special_tokens: bool, split_special_tokens: bool) -> Encoder:
        raise NotImplementedError

    def decode(self, ids: list[int]) -> str:
        raise NotImplementedError

    def token_id(self, text: str) -> int | None:
        raise NotImplementedError

    def token_text(self, token_id: int) -> str | None:
        raise NotImplementedError


@dataclass(frozen=True)
class JsonDefinition(Definition):
    source: bytes = field(repr=False, compare=False)
    added_tokens: dict[str, int] = field(repr=False, compare=False)
    """The EOS and the padding are nearly always among these, so finding them does not need `tokenizers`."""

    def encoder(self, *, add_special_tokens: bool, split_special_tokens: bool) -> Encoder:
        engine, cut, description = _choose_engine(self, split_special_tokens)
        return Encoder(engine, cut, self.template if add_special_tokens else Template(), description)

    def decode(self, ids: list[int]) -> str:
        return load_backend(self.source).decode(ids, skip_special_tokens=False)

    def token_id(self, text: str) -> int | None:
        return self.added_tokens[text] if text in self.added_tokens else load_backend(self.source).token_to_id(text)

    def token_text(self, token_id: int) -> str | None:
        added = (text for text, number in self.added_tokens.items() if number == token_id)
        return next(added, None) or load_backend(self.source).id_to_token(token_id)


@dataclass(frozen=True)
class PythonDefinition(Definition):
    original: Any = field(repr=False, compare=False)

    def encoder(self, *, add_special_tokens: bool, split_special_tokens: bool) -> Encoder:
        engine = PythonEngine(
            self.original, add_special_tokens=add_special_tokens, split_special_tokens=split_special_tokens
        )
        return Encoder(engine, None, Template(), f"transformers ({type(self.original).__name__} has its own code)")

    def decode(self, ids: list[int]) -> str:
        return self.original.decode(ids, clean_up_tokenization_spaces=False)

    def token_id(self, text: str) -> int | None:
        return self.original.get_vocab().get(text)

    def token_text(self, token_id: int) -> str | None:
        return str(self.original.convert_ids_to_tokens(token_id))


class JsonSummary(msgspec.Struct):
    """What every run needs to know of a `tokenizer.json`. `Definition` explains the fields."""

    content: str
    vocabulary: str
    vocab_size: int
    template: Template | None
    special_tokens: tuple[str, ...]
    control_ids: tuple[int, ...]
    added_tokens: dict[str, int]
    has_dropout: bool


def summarize(source: bytes) -> JsonSummary:
    """Raises `ValueError` if `source` is no `tokenizer.json`."""
    return remembered(JsonSummary, source, None, lambda: _summarize(source))


def define_json(source: bytes, name: str) -> JsonDefinition:
    summary = summarize(source)
    if summary.template is None:
        raise OptionError(
            f"The template of the tokenizer {name} repeats or omits the text. Correct its post_processor."
        )
    fields = {key: value for key, value in msgspec.structs.asdict(summary).items() if key != "has_dropout"}
    return JsonDefinition(source=source, **fields)


def _summarize(source: bytes) -> JsonSummary:
    structure = read_structure(source)
    tokens = structure.tokens()
    vocabulary = _digest(tokens)
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in structure.merges]
    # The vocabulary's digest covers the model's, but for which added tokens the model holds too.
    shared = {token.content: token.id for token in structure.added if token.content in structure.vocab}
    content = _digest([vocabulary, structure._replace(vocab=shared, merges=merges)])
    special = {token.content: token.id for token in structure.added if token.special}
    unknown_id = structure.model.get("unk_id", tokens.get(structure.model.get("unk_token", "")))
    control_ids = tuple(number for number in special.values() if number != unknown_id)
    return JsonSummary(
        content=content,
        vocabulary=vocabulary,
        vocab_size=max(tokens.values(), default=-1) + 1,
        template=structure.template,
        special_tokens=tuple(special),
        control_ids=control_ids,
        added_tokens={token.content: token.id for token in structure.added},
        has_dropout=has_dropout(source),
    )


def define_python(original: Any, name: str) -> PythonDefinition:
    """Code cannot be fingerprinted, so its class, settings, files and ids on the probe stand for it."""
    full, plain = (PythonEngine(original, add_special_tokens=on, split_special_tokens=False) for on in (True, False))
    probe = full.rows(list(PROBE_TEXTS))
    if probe != full.rows(list(PROBE_TEXTS)):
        raise OptionError(f"The tokenizer {name} gives other ids each time. Switch off its sampling or dropout.")
    template = find_template(plain.rows(["Some text"])[0], full.rows(["Some text"])[0]) or Template()
    tokens = {str(token): int(number) for token, number in original.get_vocab().items()}
    settings = {
        key: value
        for key, value in vars(original).items()
        if isinstance(value, bool | int | str) and not (key in _WITHOUT_EFFECT or key[0] == "_" or "file" in key)
    }
    added = {str(number): repr(token) for number, token in original.added_tokens_decoder.items()}
    content = _digest([type(original).__qualname__, tokens, settings, added, _beyond_vocabulary(original, name), probe])
    marked = {token.content for token in original.added_tokens_decoder.values() if token.special}
    special = tuple(sorted(filter(None, marked.union(original.all_special_tokens))))
    control_ids = tuple(tokens[text] for text in special if text in tokens and text != original.unk_token)
    vocab_size = max(tokens.values(), default=-1) + 1
    return PythonDefinition(content, _digest(tokens), vocab_size, template, special, control_ids, original)


@lru_cache(maxsize=4)
def _choose_engine(definition: JsonDefinition, split_special_tokens: bool) -> tuple[Engine, Cut | None, str]:
    """Once a process: equal definitions share an engine, however often they are unpickled."""
    source = definition.source
    try:
        reference = ReferenceEngine(source, threads=False, split_special_tokens=split_special_tokens)
        engine = checked_fast_engine(source, reference, split_special_tokens=split_special_tokens)
        return engine, engine.cut, "gigatoken"
    except Unsuited as reason:
        reference = ReferenceEngine(source, threads=True, split_special_tokens=split_special_tokens)
        return reference, find_cut(read_structure(source)), f"tokenizers ({reason})"


def _beyond_vocabulary(original: Any, name: str) -> list[str]:
    """Digests of the tokenizer's other tables, such as merges. Many cannot save themselves, each with its own error."""
    with suppress(Exception), tempfile.TemporaryDirectory() as folder:
        if getattr(original, "is_fast", False):
            return [define_json(original.backend_tokenizer.to_str().encode(), name).content]
        original.save_vocabulary(folder)
        return [xxhash.xxh3_128_hexdigest(path.read_bytes()) for path in sorted(Path(folder).iterdir())]
    return []


def _digest(value: Any) -> str:
    """Like `corpora.core.options.digest`, in a third of the time: every start pays for two tables of 50,000 entries."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(value, order="sorted"))
