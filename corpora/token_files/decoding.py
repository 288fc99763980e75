"""Which tokenizer may turn stored ids back into text. Another one would give a false text, and no error."""

from typing import TYPE_CHECKING

from corpora.core.errors import CorporaError, OptionError
from corpora.core.ragged import Array
from corpora.tokenization.record import TokenizerRecord

if TYPE_CHECKING:
    from corpora.tokenization.tokenizer import Tokenizer

NAME_IT = "Name the tokenizer that wrote the tokens, with tokenizer= or --tokenizer."


def require_vocabulary(record: TokenizerRecord | None, tokenizer: "Tokenizer") -> None:
    if record is not None and tokenizer.vocabulary != record.vocabulary:
        raise OptionError(
            f"{tokenizer.name} has another vocabulary than the {record.name} that made the build. {NAME_IT}"
        )


def recorded_tokenizer(record: TokenizerRecord) -> "Tokenizer":
    """A build's tokenizer, if its name finds one with the same vocabulary."""
    from corpora.tokenization.tokenizer import load_tokenizer

    try:
        tokenizer = load_tokenizer(record.name)
    except CorporaError as error:
        raise OptionError(f"The build's tokenizer, {record.name}, does not load. {NAME_IT} ({error})") from error
    require_vocabulary(record, tokenizer)
    return tokenizer


def can_decode(tokenizer: "Tokenizer", ids: Array) -> bool:
    """A tokenizer passes over ids that it does not know, so its text would hide them."""
    return ids.dtype.kind != "f" and all(0 <= each < tokenizer.vocab_size for each in ids.tolist())
