"""Choosing the tokenizer that decodes stored ids. A wrong one would give wrong text without any error."""

from typing import TYPE_CHECKING

from corpora.core.errors import CorporaError, OptionError
from corpora.core.ragged import Array
from corpora.tokenization.record import TokenizerRecord

if TYPE_CHECKING:
    from corpora.tokenization.tokenizer import Tokenizer

TOKENIZER_HINT = "Name the tokenizer that wrote the tokens, with tokenizer= or --tokenizer."


def require_vocabulary(record: TokenizerRecord | None, tokenizer: "Tokenizer") -> None:
    if record is not None and tokenizer.vocabulary != record.vocabulary:
        raise OptionError(
            f"{tokenizer.name} has another vocabulary than the {record.name} that made the build. {TOKENIZER_HINT}"
        )


def recorded_tokenizer(record: TokenizerRecord) -> "Tokenizer":
    """Load a build's tokenizer by its recorded name. Raises `OptionError` if that fails or finds another vocabulary."""
    from corpora.tokenization.tokenizer import load_tokenizer

    try:
        tokenizer = load_tokenizer(record.name)
    except CorporaError as error:
        raise OptionError(f"The build's tokenizer, {record.name}, does not load. {TOKENIZER_HINT} ({error})") from error
    require_vocabulary(record, tokenizer)
    return tokenizer


def can_decode(tokenizer: "Tokenizer", ids: Array) -> bool:
    """Whether all ids are in the vocabulary. A tokenizer skips unknown ids silently, so its text would hide them."""
    return ids.dtype.kind != "f" and all(0 <= each < tokenizer.vocab_size for each in ids.tolist())
