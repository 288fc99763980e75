"""A document's tokens: what the tokenizer gives, and one EOS."""

from typing import get_args

import pyarrow as pa

from corpora.core.accounting import Ledger, count
from corpora.core.errors import OptionError, unknown
from corpora.core.ragged import Eos, Tokens
from corpora.io.locations import File
from corpora.io.records import Reader
from corpora.tokenization.engines import StretchTooLong
from corpora.tokenization.special_tokens import count_special_tokens
from corpora.tokenization.template import Template
from corpora.tokenization.tokenizer import Tokenizer


def require_eos(tokenizer: Tokenizer, eos: str) -> None:
    """Refuse an `eos` that this tokenizer cannot give, before any work is done."""
    if eos not in get_args(Eos):
        raise unknown("eos", eos, get_args(Eos))
    if eos == "none" or tokenizer.eos_id is not None:
        return
    if tokenizer.eos_choices:
        raise OptionError(
            f"The config.json of the tokenizer {tokenizer.name} gives a list of ids as its eos_token_id: "
            f"{', '.join(tokenizer.eos_choices)}. Name the one that ends a document, as in "
            f'eos_token={tokenizer.eos_choices[0]!r} (--eos-token), or pass eos="none".'
        )
    raise OptionError(
        f"The tokenizer {tokenizer.name} has no EOS token to put {eos} each document. "
        'Name one of its tokens with eos_token=, or pass eos="none".'
    )


def encode_documents(tokenizer: Tokenizer, texts: pa.Array, eos: str, ledger: Ledger) -> Tokens:
    """The tokens of non-empty texts, each with its EOS, counted in `ledger`.

    An EOS that the tokenizer's template already puts in that place counts as encoded, and no other is added.
    """
    require_eos(tokenizer, eos)
    tokens = tokenizer.encode(texts)
    ledger.tokens_encoded += len(tokens.ids)
    ledger.facts.update(tokenizer.facts())
    if tokenizer.split_special_tokens:
        count_special_tokens(tokenizer, texts, tokens, ledger)
    if eos == "none" or tokenizer.eos_id is None:
        return tokens
    mark = (tokenizer.eos_id,)
    if mark == (tokenizer.template.after[-1:] if eos == "after" else tokenizer.template.before[:1]):
        return tokens
    ledger.tokens_eos += len(texts)
    return (Template(after=mark) if eos == "after" else Template(before=mark)).around(tokens)


def drop_too_long(reader: Reader, file_name: str, row: int, error: StretchTooLong) -> None:
    """Refuse a document that has been read by its file and row, or count it as dropped if the reader skips."""
    cause = f"{str(error).rstrip('.')}, or raise max_line_bytes, which raises this limit in proportion."
    if not reader.skip:
        cause += ' on_error="skip" (--on-error skip) counts it and goes on.'
    reader.bad_row(File(file_name, file_name), f"row {row}", cause, reason=error.reason, is_document=False)
    count(reader.ledger.documents_dropped, error.reason)
