"""Documents that spell a special token, such as `<|endoftext|>`: counting them, and warning when there are many."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import numpy as np
import pyarrow as pa

from corpora.accounting import Ledger, count
from corpora.arrays import string_offsets
from corpora.errors import warn
from corpora.ragged import Tokens
from corpora.tokenization.tokenizer import Tokenizer

SPELT_NOTE = "documents that spell a special token"
CONTROL_ID_NOTE = "documents in which a control id remains"
MAX_QUIET_SHARE = 0.01
MIN_STREAMED_DOCUMENTS = 1000
"""An unfinished stream is judged as if it had given at least this many, so that its first few cannot set it off."""


def count_special_tokens(tokenizer: Tokenizer, texts: pa.Array, tokens: Tokens, ledger: Ledger) -> None:
    """Add both notes to `ledger`, for some texts and what `tokenizer.encode` made of them."""
    if tokenizer.definition.special_tokens:
        count(ledger.notes, SPELT_NOTE, _count_spelling(texts, tokenizer.definition.special_tokens))
    if tokenizer.definition.control_ids:
        count(ledger.notes, CONTROL_ID_NOTE, _count_with_control_ids(tokenizer, tokens))


@dataclass
class SpecialTokenWatch:
    """Warns once if so many documents spell a special token that the text may be templated on purpose."""

    is_on: bool = True

    def check(self, *ledgers: Ledger, is_final: bool = True) -> None:
        """Judge the sum of `ledgers`. Pass `is_final=False` while more documents may follow."""
        num_spelling = sum(ledger.notes.get(SPELT_NOTE, 0) for ledger in ledgers)
        num_documents = sum(ledger.documents_written for ledger in ledgers)
        most_quiet = MAX_QUIET_SHARE * max(num_documents, 0 if is_final else MIN_STREAMED_DOCUMENTS)
        if self.is_on and num_spelling > most_quiet and _is_first_worker():
            self.is_on = False
            warn(
                f"{num_spelling:,} of {num_documents:,} documents{'' if is_final else ' so far'} spell one of the "
                "tokenizer's special tokens, which is encoded as ordinary text. If the text is templated on purpose, "
                "pass --no-split-special-tokens (split_special_tokens=False) to get the tokens' own ids. To keep it "
                "as text without this warning, pass --split-special-tokens (split_special_tokens=True)."
            )


def _is_first_worker() -> bool:
    """False in all but one of a torch `DataLoader`'s workers, which each have their own copy of a watch."""
    torch_data = sys.modules.get("torch.utils.data")
    worker = torch_data and torch_data.get_worker_info()
    return not worker or worker.id == 0


def _count_spelling(texts: pa.Array, special_tokens: tuple[str, ...]) -> int:
    """Searches the column's whole buffer, and not each text, so a batch without a match costs one call."""
    data, offsets = memoryview(texts.buffers()[2] or b""), string_offsets(texts)
    pattern, position, num_texts = _pattern(special_tokens), int(offsets[0]), 0
    while match := pattern.search(data, position, offsets[-1]):
        position = int(offsets[offsets.searchsorted(match.start(), "right")])
        num_texts += match.end() <= position  # otherwise the match runs on into the next text
    return num_texts


@lru_cache(maxsize=4)
def _pattern(special_tokens: tuple[str, ...]) -> re.Pattern[bytes]:
    return re.compile(_any_of(sorted(token.encode() for token in special_tokens)))


def _any_of(words: Sequence[bytes]) -> bytes:
    """A pattern for sorted `words` in the shape of a trie. `re` would try a plain list's hundreds at every `<`."""
    prefix = os.path.commonprefix(words)  # noqa: RUF071 (these are no paths)
    rests = [word[len(prefix) :] for word in words]
    if not rests[0]:
        return re.escape(prefix)
    branches = [_any_of(list(group)) for _, group in groupby(rests, lambda rest: rest[0])]
    return re.escape(prefix) + b"(?:" + b"|".join(branches) + b")"


def _count_with_control_ids(tokenizer: Tokenizer, tokens: Tokens) -> int:
    """T5's model, for one, has `</s>` in its own vocabulary, and finds it in a text whatever the option says."""
    places = np.flatnonzero(np.isin(tokens.ids, tokenizer.definition.control_ids))
    documents = tokens.offsets.searchsorted(places, "right") - 1
    text_starts = tokens.offsets[documents] + len(tokenizer.template.before)
    text_stops = tokens.offsets[documents + 1] - len(tokenizer.template.after)
    return len(set(documents[(text_starts <= places) & (places < text_stops)].tolist()))
