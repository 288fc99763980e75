"""The tokenizer that Coconut needs: three more tokens, an EOS, and padding on the right."""

import copy
import os
from typing import Any

import tokenizers

from corpora.core.errors import OptionError
from corpora.tokenization.loading import load_with_transformers
from corpora.tokenization.tokenizer import Tokenizer, load_tokenizer

START, END, LATENT = MARKERS = ("<|start-latent|>", "<|end-latent|>", "<|latent|>")


def latent_tokenizer(tokenizer: Any, *, eos_token: str | None = None, token: str | bool | None = None) -> Any:
    """The `transformers` tokenizer whose ids `load_dataset("coconut_data", ..., tokenizer=tokenizer)` gives.

    The result pads on the right with its EOS. It has `<|start-latent|>`, `<|end-latent|>` and `<|latent|>`, which are
    added in that order if the tokenizer lacked them.

    Args:
        tokenizer: A Hub name, a folder, a `tokenizer.json`, or a tokenizer object, which is copied.
        eos_token: The EOS, for a tokenizer that names none.
        token: The access token for the Hub.

    >>> tokenizer = latent_tokenizer("openai-community/gpt2")  # doctest: +SKIP
    >>> model.resize_token_embeddings(len(tokenizer))  # doctest: +SKIP
    """
    from transformers import PreTrainedTokenizerFast

    eos = load_piece_tokenizer(tokenizer, eos_token=eos_token, token=token).eos_id
    if isinstance(tokenizer, tokenizers.Tokenizer):
        result = PreTrainedTokenizerFast(tokenizer_object=copy.deepcopy(tokenizer))
    elif not isinstance(tokenizer, str | os.PathLike):
        result = copy.deepcopy(tokenizer)
    elif os.path.isfile(location := os.path.expanduser(tokenizer)):
        result = PreTrainedTokenizerFast(tokenizer_file=location)
    else:
        result = load_with_transformers(location, token)
    result.padding_side = "right"
    result.pad_token = result.eos_token = result.convert_ids_to_tokens(eos)
    known = result.get_vocab()
    result.add_tokens([marker for marker in MARKERS if marker not in known])
    return result


def load_piece_tokenizer(spec: Any, *, eos_token: str | None = None, token: str | bool | None = None) -> Tokenizer:
    """Load the tokenizer that encodes the pieces. It needs no latent tokens, since no record may hold them."""
    require_right_padding(spec)
    tokenizer = load_tokenizer(spec, eos_token=eos_token, token=token)
    if tokenizer.eos_id is None:
        raise OptionError(
            f"The tokenizer {tokenizer.name} has no EOS token, which ends every answer. Set tokenizer.eos_token, or "
            "give load_dataset or latent_tokenizer an eos_token."
        )
    return tokenizer


def require_right_padding(tokenizer: Any) -> None:
    if getattr(tokenizer, "padding_side", "right") != "right":
        raise OptionError(
            "The tokenizer pads on the left, but Coconut lines the latents up and then pads on the right. Set "
            'tokenizer.padding_side = "right".'
        )
