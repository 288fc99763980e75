"""Scoring generations as the original does, with each example counted once."""

import math
import re
from typing import TYPE_CHECKING

from coconut_data.tokenizer import END, LATENT
from corpora.core import ranks
from corpora.core.errors import OptionError

if TYPE_CHECKING:
    from datasets import Dataset

# The header of a system or user turn, after any special tokens. Decoding may have left only the role's name of it.
_CHAT_START = re.compile(
    r"(?:<[^<>\n]*>|\s)*?(?:(?:system|user)(?:<[^<>\n]*>)*\n|<\|(?:system|user)\|>|<\uff5cUser|\[INST\]|\[SYSTEM_PROMPT\])"
)
# The assistant's header, in the order of how sure a match is. Llama 3's follows the question with no line break.
_ASSISTANT_HEADERS = [
    re.compile(r">(?:assistant|model)(?:<\|(?:end_header_id|im_sep)\|>|\n)|<[|\uff5c][Aa]ssistant[|\uff5c]>|\[/INST\]"),
    re.compile(r"\n(?:assistant|model)\n"),
    re.compile(r"assistant\n\n"),
]


def extract_answer(text: str) -> str:
    """What follows the last `#`, without commas and outer whitespace. Apply it to the expected answer too.

    Args:
        text: A decoded generation, or a record's answer.

    >>> extract_answer("How much?\\n<<1000+250=1250>>\\n### 1,250") == extract_answer("1,250")
    True
    """
    return text.rpartition("#")[2].replace(",", "").strip()


def extract_steps(text: str, *, prompt: str | None = None) -> str:
    """The steps in a decoded generation, to compare with `"\\n".join(steps)`. They end at the next `#`.

    As in the original, they start after the first line, which is the question. If the text is in a chat template of
    the ChatML, Llama 3, Gemma, Phi or Mistral kind, they start after the assistant's header and the latent tokens.

    Args:
        text: The prompt and what the model added to it, decoded with or without special tokens.
        prompt: The prompt alone, decoded in the same way. The steps then start after it, whatever the template.

    >>> extract_steps("3+4?\\n<<3+4=7>>\\n### 7")
    '<<3+4=7>>'
    >>> extract_steps("system\\nBe brief.\\nuser\\n3+4?\\nassistant\\n<<3+4=7>>\\n### 7")
    '<<3+4=7>>'
    """
    if prompt is None:
        reply = _reply_in_chat(text)
    elif text.startswith(prompt):
        reply = text[len(prompt) :]
    else:
        raise OptionError("The text does not start with the prompt. Decode both with the same options.")
    return (text.partition("\n")[2] if reply is None else reply).partition("#")[0].strip()


def _reply_in_chat(text: str) -> str | None:
    """What follows the prompt, if the text starts as a chat template does."""
    if not _CHAT_START.match(text):
        return None
    if END in text:
        return text.partition(END)[2]
    header = next(filter(None, (pattern.search(text) for pattern in _ASSISTANT_HEADERS)), None)
    return header and text[header.end() :].replace(LATENT, "")


def split_for_rank(
    dataset: "Dataset", rank: int | None = None, world_size: int | None = None, *, pad: bool = False
) -> "Dataset":
    """Rows `rank`, `rank + world_size` and so on, so that the ranks together hold each row exactly once.

    Use it for evaluation in place of `DistributedSampler`, which repeats rows to give all ranks the same number, and
    so scores 500 examples on 8 ranks as 504.

    Args:
        dataset: The prompts of all ranks.
        rank: This process's rank. By default, that of `torch.distributed`.
        world_size: The number of ranks. By default, that of `torch.distributed`.
        pad: Whether to repeat a row where a rank has one fewer, and mark it in the new column `is_padding`. A sharded
            model needs this, since every rank must call it equally often.

    >>> mine = split_for_rank(prompts, rank=1, world_size=8)  # doctest: +SKIP
    """
    rank, world_size = ranks.resolve(rank, world_size)
    rows = range(rank, len(dataset), world_size)
    if not pad:
        return dataset.select(list(rows))
    num_padding = math.ceil(len(dataset) / world_size) - len(rows)
    padded = dataset.select([*rows] + [0] * num_padding)
    return padded.add_column("is_padding", [False] * len(rows) + [True] * num_padding)
