"""Documents that spell a special token, such as `<|endoftext|>`: counting them, and warning when there are many."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa

from corpora.core.accounting import Ledger, count
from corpora.core.arrays import string_offsets
from corpora.core.errors import warn
from corpora.core.ragged import Array, Tokens
from corpora.core.shared_flag import SharedFlag, is_first_worker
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


def special_token_pattern(tokenizer: Tokenizer) -> re.Pattern[str]:
    """Matches each of the tokenizer's special tokens, and nothing if it has none."""
    return re.compile(_any_of(sorted(tokenizer.definition.special_tokens)) or "(?!)")


@dataclass
class SpecialTokenWatch:
    """Warns once if so many documents spell a special token that the text may be templated on purpose."""

    is_on: bool = True
    _has_warned: SharedFlag = field(default_factory=SharedFlag, repr=False, compare=False)
    """Shared with a `DataLoader`'s workers, which start anew in each epoch."""

    def __deepcopy__(self, memo: object) -> "SpecialTokenWatch":
        """`datasets` copies a stream for each epoch and each transform, and the copies must not warn again."""
        return self

    def check(self, *ledgers: Ledger, is_final: bool = True) -> None:
        """Judge the sum of `ledgers`. Pass `is_final=False` while more documents may follow."""
        num_spelling = sum(ledger.notes.get(SPELT_NOTE, 0) for ledger in ledgers)
        num_documents = sum(ledger.documents_written for ledger in ledgers)
        most_quiet = MAX_QUIET_SHARE * max(num_documents, 0 if is_final else MIN_STREAMED_DOCUMENTS)
        if self.is_on and num_spelling > most_quiet and is_first_worker() and not self._has_warned.is_set():
            self._has_warned.set()
            warn(
                f"{num_spelling:,} of {num_documents:,} documents{'' if is_final else ' so far'} spell one of the "
                "tokenizer's special tokens, which is encoded as ordinary text. If the text is templated on purpose, "
                "pass --no-split-special-tokens (split_special_tokens=False) to get the tokens' own ids. To keep it "
                "as text without this warning, pass --split-special-tokens (split_special_tokens=True)."
            )


def _count_spelling(texts: pa.Array, special_tokens: tuple[str, ...]) -> int:
    """numpy finds the texts that hold a token's first two bytes, five times as fast as `re`, which checks only them."""
    pattern, starts = _searches(special_tokens)
    offsets = string_offsets(texts)
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8, offsets[-1])
    suspects: set[int] = set()
    for first_byte, can_follow in starts.items():
        places = np.flatnonzero(data[offsets[0] :] == first_byte) + offsets[0]
        places = places[can_follow[data.take(places + 1, mode="clip")]]
        suspects.update((offsets.searchsorted(places, "right") - 1).tolist())
    return sum(bool(pattern.search(data.data, offsets[index], offsets[index + 1])) for index in suspects)


@lru_cache(maxsize=4)
def _searches(special_tokens: tuple[str, ...]) -> tuple[re.Pattern[bytes], dict[int, Array]]:
    """A pattern for the tokens, and for each of their first bytes a table of the bytes that can follow it."""
    words = sorted(token.encode() for token in special_tokens)
    starts = {word[0]: np.zeros(256, bool) for word in words}
    for word in words:
        starts[word[0]][word[1] if len(word) > 1 else slice(None)] = True
    return re.compile(_any_of(sorted(special_tokens)).encode()), starts


def _any_of(words: Sequence[str]) -> str:
    """A pattern for sorted `words` in the shape of a trie. `re` would try a plain list's hundreds at every `<`."""
    if len(words) <= 1 or not words[0]:
        return re.escape(words[0]) if words else ""
    groups = groupby(words, lambda word: word[:1])
    return f"(?:{'|'.join(re.escape(first) + _any_of([word[1:] for word in group]) for first, group in groups)})"


def _count_with_control_ids(tokenizer: Tokenizer, tokens: Tokens) -> int:
    """T5's model, for one, has `</s>` in its own vocabulary, and finds it in a text whatever the option says."""
    control_ids = tokenizer.definition.control_ids
    # Control ids lie at the ends of a vocabulary, so two quick comparisons rule out the ids in their widest gap.
    low, high = max(pairwise([-1, *sorted(control_ids), tokenizer.vocab_size]), key=lambda gap: gap[1] - gap[0])
    if low < tokens.ids.min(initial=high) and tokens.ids.max(initial=low) < high:
        return 0
    places = np.flatnonzero((tokens.ids <= low) | (tokens.ids >= high))
    places = places[np.isin(tokens.ids[places], control_ids)]
    documents = tokens.offsets.searchsorted(places, "right") - 1
    text_starts = tokens.offsets[documents] + len(tokenizer.template.before)
    text_stops = tokens.offsets[documents + 1] - len(tokenizer.template.after)
    return len(set(documents[(text_starts <= places) & (places < text_stops)].tolist()))
