"""The two ways from a batch of rows to tokens, and to a mask of those that are trained on."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from corpora.chat.offsets import overlapping
from corpora.chat.templates import ChatTemplate, Message, Rendered, Span, Tools
from corpora.chat.turns import TURN_NOT_FOUND, TurnFinder, texts_in
from corpora.core.accounting import Ledger, count
from corpora.core.arrays import strings
from corpora.core.errors import DataError
from corpora.core.ragged import Array, Tokens
from corpora.tokenization.documents import encode_documents
from corpora.tokenization.engines import StretchTooLong
from corpora.tokenization.special_tokens import count_special_tokens, special_token_pattern
from corpora.tokenization.template import Template
from corpora.tokenization.tokenizer import Tokenizer

NO_ASSISTANT_TURN = "no assistant turn"
HOLDS_SPECIAL_TOKEN = "message holds a special token"


class Masked(NamedTuple):
    """What became of a batch of rows."""

    tokens: Tokens
    is_trained: Array
    """For each token, whether it has a label."""
    kept: list[int]
    """The index in the batch of each row that has tokens. The others are in `bad`, or were counted as dropped."""
    bad: dict[int, DataError]


@dataclass(frozen=True)
class ChatMasker:
    """Conversations, through a chat template. The assistant's turns are trained on."""

    template: ChatTemplate
    finder: TurnFinder

    @classmethod
    def of(cls, template: ChatTemplate, tokenizer: Tokenizer) -> "ChatMasker":
        return cls(template, TurnFinder.of(template, special_token_pattern(tokenizer)))

    def __call__(self, tokenizer: Tokenizer, rows: list[Any], ledger: Ledger) -> Masked:
        usable = []
        for index, (messages, tools) in enumerate(rows):
            if not any(message["role"] == "assistant" for message in messages):
                count(ledger.documents_dropped, NO_ASSISTANT_TURN)
            elif _holds(self.finder.special_token, messages) or (tools and _holds(self.finder.special_token, tools)):
                count(ledger.documents_dropped, HOLDS_SPECIAL_TOKEN)
            else:
                usable.append(index)
        kept, texts, spans, bad = [], [], [], {}
        for tools, group in groupby(usable, lambda index: rows[index][1]):
            indices, has_marks = list(group), self.template.has_marks(tools)
            conversations = [rows[index][0] for index in indices]
            for index, messages, rendered in zip(
                indices, conversations, self._render(conversations, tools), strict=True
            ):
                try:
                    rendered = rendered or self.template.render_all([messages], tools)[0]
                    spans.append(_marked(rendered) if has_marks else self.finder.spans(rendered.text, messages, tools))
                except DataError as error:
                    bad[index] = error
                else:
                    kept.append(index)
                    texts.append(rendered.text)
        while True:
            try:
                tokens = encode_documents(tokenizer, strings(texts), "none", ledger)
            except StretchTooLong as error:
                bad[kept.pop(error.text_index)] = error
                del texts[error.text_index], spans[error.text_index]
            else:
                return Masked(tokens, overlapping(tokenizer, texts, spans, tokens), kept, bad)

    def _render(self, conversations: list[list[Message]], tools: Tools) -> list[Rendered] | list[None]:
        """Render all in one call, which is quicker. If that fails, the caller renders each alone to find the fault."""
        try:
            return self.template.render_all(conversations, tools)
        except DataError:
            return [None] * len(conversations)


@dataclass(frozen=True)
class PairMasker:
    """Prompts and completions, which are encoded apart. The completion and the EOS are trained on."""

    adds_eos: bool

    def __call__(self, tokenizer: Tokenizer, rows: list[Any], ledger: Ledger) -> Masked:
        kept = [index for index, row in enumerate(rows) if any(row)]
        bad: dict[int, DataError] = {}
        count(ledger.documents_dropped, "empty text", len(rows) - len(kept))
        plain = tokenizer.without_special_tokens()
        while True:
            try:
                parts = plain.encode(strings([text for index in kept for text in rows[index]]))
                break
            except StretchTooLong as error:
                bad[kept.pop(error.text_index // 2)] = error
        pairs = Tokens(parts.ids, parts.offsets[::2])
        if tokenizer.split_special_tokens and kept:
            count_special_tokens(plain, strings(["\n".join(rows[index]) for index in kept]), pairs, ledger)
        # The prompt gets the tokenizer's BOS, but not what it puts after a text, since the completion goes on there.
        eos = (tokenizer.eos_id,) if self.adds_eos and tokenizer.eos_id is not None else ()
        tokens = Template(tokenizer.template.before, eos).around(pairs)
        ledger.tokens_eos += len(eos) * len(kept)
        ledger.tokens_encoded += len(tokens.ids) - len(eos) * len(kept)
        ledger.facts.update(tokenizer.facts())
        lengths = parts.lengths + np.tile([len(tokenizer.template.before), len(eos)], len(kept))
        return Masked(tokens, np.repeat(np.tile([False, True], len(kept)), lengths), kept, bad)


def _marked(rendered: Rendered) -> list[Span]:
    if not (spans := [(start, stop) for start, stop in rendered.marked if start < stop]):
        raise DataError(
            "the chat template's {% generation %} marks enclose none of its text, so nothing would be trained on. "
            "Put them around what the assistant writes",
            TURN_NOT_FOUND,
        )
    return spans


def _holds(pattern: re.Pattern[str], objects: list[dict[str, Any]]) -> bool:
    """Whether `pattern` is found in any text of these messages or tools, at any depth."""
    for each in objects:
        is_plain = len(each) == 2 and "role" in each and isinstance(each.get("content"), str)
        if pattern.search(each["content"] if is_plain else "\0".join(texts_in(each))):
            return True
    return False
