"""A `tiktoken.Encoding` as a tokenizer. tiktoken itself encodes, since `tokenizers` reads its patterns differently."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from corpora.core.options import digest
from corpora.core.ragged import Tokens
from corpora.tokenization.definition import Definition, Encoder
from corpora.tokenization.engines import MAX_UNCUT_BYTES, encode_with
from corpora.tokenization.template import Template


@dataclass(frozen=True)
class TiktokenEngine:
    encoding: Any
    split_special_tokens: bool

    def encode(self, texts: Sequence[bytes], max_uncut_bytes: int = MAX_UNCUT_BYTES) -> Tokens:
        return encode_with(self._rows, texts, max_uncut_bytes)

    def _rows(self, texts: list[str]) -> list[list[int]]:
        allowed = set() if self.split_special_tokens else "all"
        return [self.encoding.encode(text, allowed_special=allowed, disallowed_special=()) for text in texts]


@dataclass(frozen=True)
class TiktokenDefinition(Definition):
    encoding: Any = field(repr=False, compare=False)

    def encoder(self, *, add_special_tokens: bool, split_special_tokens: bool) -> Encoder:
        return Encoder(TiktokenEngine(self.encoding, split_special_tokens), None, Template(), "tiktoken")

    def decode(self, ids: list[int]) -> str:
        return str(self.encoding.decode(ids))

    def token_id(self, text: str) -> int | None:
        try:
            return int(self.encoding.encode_single_token(text))
        except KeyError:
            return None

    def token_text(self, token_id: int) -> str | None:
        return self.decode([token_id])


def define_tiktoken(encoding: Any) -> TiktokenDefinition:
    # tiktoken's README names these three attributes as the way to copy an encoding.
    ranks, special, pattern = encoding._mergeable_ranks, encoding._special_tokens, encoding._pat_str
    vocabulary = digest([{token.hex(): rank for token, rank in ranks.items()}, special])
    return TiktokenDefinition(
        digest([vocabulary, pattern]),
        vocabulary,
        encoding.n_vocab,
        Template(),
        tuple(special),
        tuple(special.values()),
        encoding,
    )
