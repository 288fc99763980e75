"""What a manifest records of a tokenizer."""

import msgspec
from msgspec import UNSET, UnsetType


class TokenizerRecord(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    """The Hub name, or the last part of a local path."""
    fingerprint: str
    """Follows the tokenizer's content and the options that change its ids."""
    vocabulary: str
    """Follows only which token each id stands for. Builds that agree on it can be mixed."""
    vocab_size: int
    eos_id: int | None
    pad_id: int | None
    eos_token: str | UnsetType | None = UNSET
    """How the EOS is spelt. Version 1 lacks it."""
