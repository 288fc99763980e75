"""A `tokenizer.json`, loaded and put into one spelling, so that it can be compared, fingerprinted and judged."""

from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import tokenizers

from corpora.tokenization.template import Template, find_template

Step = dict[str, Any]
"""One normalizer or pre-tokenizer, as `tokenizers` writes it."""


class AddedToken(msgspec.Struct, frozen=True):
    id: int
    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = False
    special: bool = False


class Structure(NamedTuple):
    """All that decides a tokenizer's ids, and nothing else."""

    model: dict[str, Any]
    """Its type and settings, without those that are off."""
    vocab: dict[str, int]
    merges: list[Any]
    """As the file spells them: "a b" or ["a", "b"]."""
    added: list[AddedToken]
    normalizers: list[Step]
    pre_tokenizers: list[Step]
    template: Template | None
    """None if the post-processor does more than put ids around the text."""

    def tokens(self) -> dict[str, int]:
        return self.vocab | {token.content: token.id for token in self.added}


class _Bpe(msgspec.Struct):
    vocab: dict[str, int]
    merges: list[Any]


class _BpeFile(msgspec.Struct):
    model: _Bpe


class _Randomness(msgspec.Struct):
    dropout: float | None = None


class _AnyFile(msgspec.Struct):
    model: _Randomness


@lru_cache(maxsize=4)
def load_backend(source: bytes) -> Any:
    """The `tokenizers` object of a file's content, which neither cuts, pads nor draws random numbers. It is shared."""
    backend = tokenizers.Tokenizer.from_buffer(source)
    backend.no_truncation()
    backend.no_padding()
    if getattr(backend.model, "dropout", None):
        backend.model.dropout = None
    return backend


@lru_cache(maxsize=1)
def read_structure(source: bytes) -> Structure:
    backend = load_backend(source)
    if isinstance(backend.model, tokenizers.models.BPE):
        # Asking the backend for the two large tables takes five times as long as reading them again.
        tables = msgspec.json.decode(source, type=_BpeFile).model
        vocab, merges = tables.vocab, tables.merges
        names = ("unk_token", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback", "ignore_merges")
        model = {"type": "BPE"} | {name: getattr(backend.model, name) for name in names}
        model["fuse_unk"] = model["unk_token"] and backend.model.fuse_unk
        model = {name: value for name, value in model.items() if value}
    else:
        vocab, merges, model = backend.get_vocab(with_added_tokens=False), [], _state(backend.model)
        entries = model.pop("vocab")
        if model["type"] == "Unigram":
            # Saving and loading can change the last digit of a score.
            model["scores"] = [f"{score:.10g}" for _, score in entries]
    added = [
        AddedToken(
            number, token.content, token.single_word, token.lstrip, token.rstrip, token.normalized, token.special
        )
        for number, token in sorted(backend.get_added_tokens_decoder().items())
    ]
    normalizers, pre_tokenizers = _steps(_state(backend.normalizer)), _steps(_state(backend.pre_tokenizer))
    return Structure(model, vocab, merges, added, normalizers, pre_tokenizers, _template(backend.post_processor))


def has_dropout(source: bytes) -> bool:
    return bool(msgspec.json.decode(source, type=_AnyFile).model.dropout)


def byte_level(*, add_prefix_space: bool, use_regex: bool) -> Step:
    return {"type": "ByteLevel", "add_prefix_space": add_prefix_space, "use_regex": use_regex}


def split(pattern: str) -> Step:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def _state(component: Any) -> Any:
    return None if component is None else msgspec.json.decode(component.__getstate__())


def _steps(state: Step | None) -> list[Step]:
    if state is None:
        return []
    if state["type"] == "Sequence":
        return [
            step for inner in state.get("normalizers") or state.get("pretokenizers") or () for step in _steps(inner)
        ]
    return [{name: value for name, value in state.items() if name != "trim_offsets"}]


def _template(post_processor: Any) -> Template | None:
    if post_processor is None:
        return Template()
    stand_in = 2**31 - 1
    text = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": stand_in}, "a")).encode("a")
    ids = post_processor.process(text).ids
    return find_template([stand_in], ids) if ids.count(stand_in) == 1 else None
