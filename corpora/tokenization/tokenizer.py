"""A tokenizer whose ids equal the Hugging Face tokenizer's, whichever engine serves it."""

import dataclasses
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from corpora.core.arrays import single, string_offsets
from corpora.core.errors import DataError, OptionError
from corpora.core.options import digest
from corpora.core.ragged import Tokens, offsets_of
from corpora.tokenization.cuts import Cut, pieces
from corpora.tokenization.definition import Definition, Encoder
from corpora.tokenization.engines import MAX_UNCUT_BYTES, StretchTooLong
from corpora.tokenization.loading import load
from corpora.tokenization.record import TokenizerRecord
from corpora.tokenization.template import Template

FINGERPRINT_VERSION = 1
PIECE_BYTES = 1 << 16
GROUP_BYTES = 1 << 20
"""An engine is given about this much text at a time, which bounds its working memory."""
LINE_BYTES_PER_UNCUT_BYTE = 64
"""The default `max_line_bytes` divided by `MAX_UNCUT_BYTES`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tokenizer:
    """Immutable, picklable and safe across a fork. Its engine is made on first use, once a process."""

    definition: Definition
    name: str
    add_special_tokens: bool
    split_special_tokens: bool | None
    """None if nobody has chosen. It then encodes as with False, unless a source gives it its default."""
    eos_id: int | None
    pad_id: int | None
    eos_choices: tuple[str, ...] = ()
    """Where there is no EOS because the model's config lists several, those tokens."""
    max_uncut_bytes: int = MAX_UNCUT_BYTES

    def encode(self, texts: pa.Array | pa.ChunkedArray) -> Tokens:
        """What `transformers` gives as `input_ids` for each text of a string column, as int32."""
        if texts.null_count:
            raise DataError("A text is null, and only strings can be tokenized. Drop such rows.", "null text")
        encoder = self._encoder()
        firsts: list[int] = []
        groups = _groups(single(texts), encoder.cut, firsts)
        try:
            parts = [encoder.engine.encode(group, self.max_uncut_bytes) for group in groups]
        except StretchTooLong as error:
            error.text_index = len(firsts) - 1  # a piece that long ends its group, so it is of the text begun last
            raise
        offsets = offsets_of(np.concatenate([part.lengths for part in parts]))[firsts]
        ids = parts[0].ids if len(parts) == 1 else np.concatenate([part.ids for part in parts])
        del parts
        return encoder.template.around(Tokens(ids, offsets))

    def make_engine(self) -> None:
        """Make the engine now, and not on first use, so that processes which fork later inherit it."""
        self._encoder()

    def decode(self, ids: Iterable[int]) -> str:
        """The text of some ids, special tokens included."""
        return self.definition.decode(list(map(int, ids)))

    def token_id(self, text: str) -> int | None:
        """The id of the token that is spelt `text` in the vocabulary."""
        return self.definition.token_id(text)

    def without_special_tokens(self) -> "Tokenizer":
        """The same without its template. The two share an engine."""
        return dataclasses.replace(self, add_special_tokens=False)

    def with_default_split(self, split_special_tokens: bool) -> "Tokenizer":
        """The same with this `split_special_tokens`, unless the user or the tokenizer's own settings have chosen."""
        if self.split_special_tokens is not None:
            return self
        return dataclasses.replace(self, split_special_tokens=split_special_tokens)

    def for_lines_of(self, max_line_bytes: int) -> "Tokenizer":
        """The same, with a limit on uncut text that grows with `max_line_bytes`, so that one option raises both."""
        limit = max(MAX_UNCUT_BYTES, max_line_bytes // LINE_BYTES_PER_UNCUT_BYTE)
        return dataclasses.replace(self, max_uncut_bytes=limit)

    @property
    def eos_token(self) -> str | None:
        """How the vocabulary spells the EOS."""
        return None if self.eos_id is None else self.definition.token_text(self.eos_id)

    @property
    def padding_id(self) -> int | None:
        """What blocks are padded with: the pad token, else the EOS."""
        return self.eos_id if self.pad_id is None else self.pad_id

    @property
    def template(self) -> Template:
        """The ids that `encode` puts around every text."""
        return self.definition.template if self.add_special_tokens else Template()

    @property
    def vocabulary(self) -> str:
        """A digest of which token each id stands for."""
        return self.definition.vocabulary

    @property
    def vocab_size(self) -> int:
        """One more than the largest id, added tokens included."""
        return self.definition.vocab_size

    @property
    def fingerprint(self) -> str:
        """A digest of the content and options that decide the ids. The name, the place and the engine do not."""
        options = [self.add_special_tokens, bool(self.split_special_tokens), self.eos_id, self.pad_id]
        return digest([FINGERPRINT_VERSION, self.definition.content, *options])

    def facts(self) -> dict[str, str]:
        """For the ledger: the engine, and in brackets why it is not the fast one."""
        return {"engine": self._encoder().description}

    def record(self) -> TokenizerRecord:
        return TokenizerRecord(**{name: getattr(self, name) for name in TokenizerRecord.__struct_fields__})

    def _encoder(self) -> Encoder:
        return self.definition.encoder(
            add_special_tokens=self.add_special_tokens, split_special_tokens=bool(self.split_special_tokens)
        )


def load_tokenizer(
    spec: Any,
    *,
    add_special_tokens: bool = True,
    split_special_tokens: bool | None = None,
    eos_token: str | None = None,
    token: str | bool | None = None,
) -> Tokenizer:
    """Load a Hub name, a folder, a `tokenizer.json`, or an object of `transformers`, `tokenizers` or tiktoken.

    Stored truncation, padding and BPE dropout are cleared, without changing the user's object. `eos_token` names a
    token of the vocabulary as the EOS, and `token` is the Hub's access token.
    """
    loaded = load(spec, token)
    eos_id = loaded.eos_id if eos_token is None else loaded.definition.token_id(eos_token)
    if eos_token is not None and eos_id is None:
        raise OptionError(
            f"eos_token={eos_token!r} is not in the vocabulary of {loaded.name}. "
            "Name a token that it has, or add this one to the tokenizer first."
        )
    return Tokenizer(
        definition=loaded.definition,
        name=loaded.name,
        add_special_tokens=add_special_tokens,
        split_special_tokens=loaded.split_special_tokens or split_special_tokens,
        eos_id=eos_id,
        pad_id=loaded.pad_id,
        eos_choices=loaded.eos_choices,
    )


def _groups(texts: pa.Array, cut: Cut | None, firsts: list[int]) -> Iterator[list[bytes]]:
    """The texts' pieces, in at least one group. `firsts` gets each text's first piece's index, and then the total."""
    data = memoryview(texts.buffers()[2] or b"")
    group: list[bytes] = []
    num_pieces = num_bytes = 0
    for start, stop in pairwise(string_offsets(texts).tolist() if len(texts) else ()):
        firsts.append(num_pieces)
        text = data[start:stop].tobytes()
        for piece in pieces(text, PIECE_BYTES, cut) if stop - start > PIECE_BYTES else (text,):
            group.append(piece)
            num_pieces += 1
            num_bytes += len(piece)
            if num_bytes >= GROUP_BYTES:
                yield group
                group, num_bytes = [], 0
    firsts.append(num_pieces)
    if group or not num_pieces:
        yield group
