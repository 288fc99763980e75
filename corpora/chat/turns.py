"""Finding the assistant's turns in the text of a template that does not mark them.

A turn starts after the header that the generation prompt adds, and stops after the token that ends it. One trial
conversation shows what the template writes in those places. A conversation is then searched for those delimiters,
and each turn is checked against its message, which takes no further render. Where that check fails, and for tool
calls, the conversation is rendered up to each turn. A turn that still cannot be placed is refused, never guessed.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from corpora.chat.templates import ChatTemplate, Message, Span, Tools
from corpora.core.errors import DataError

TURN_NOT_FOUND = "assistant turn not found"
# Digits survive whatever a template does to letters.
_TRIAL = [{"role": role, "content": f"73519{number}2468"} for number, role in enumerate(["user", "assistant"] * 2)]
_TRIAL_SYSTEM = {"role": "system", "content": "Be brief."}
_PART_OF_A_TAG = re.compile(r"<[^<>]*\Z")
_SPACES = re.compile(r"\s*")


@dataclass(frozen=True)
class Delimiters:
    """What a template writes around the assistant's turns. All are empty if the trial conversation did not show it."""

    opening: str = ""
    """From the end of the user's content to the start of the assistant's turn."""
    closing: str = ""
    """What ends a turn that others follow."""
    last_closing: str = ""
    """What ends the conversation's last turn."""
    trailer: str = ""
    """What follows that, and is not trained on."""
    prompt_excess: str = ""
    """What the generation prompt writes after `opening`, but a finished turn does not, such as `<think>`."""
    prompt_lack: str = ""
    """The end of `opening` that is missing from a prompt, for a template that writes no generation prompt."""


@dataclass(frozen=True)
class TurnFinder:
    template: ChatTemplate
    special_token: re.Pattern[str]
    delimiters: Delimiters

    @classmethod
    def of(cls, template: ChatTemplate, special_token: re.Pattern[str]) -> "TurnFinder":
        """`special_token` matches each of the tokenizer's special tokens."""
        for system in ([], [_TRIAL_SYSTEM]):
            try:
                return cls(template, special_token, _delimiters(template, special_token, system))
            except DataError:
                continue  # the template may insist on a system message
        return cls(template, special_token, Delimiters())

    def spans(self, text: str, messages: list[Message], tools: Tools) -> list[Span]:
        """Where each assistant turn lies in `text`, the rendered `messages`. Raises `DataError` if one is not found."""
        return self._search(text, messages) or list(self._render_each(text, messages, tools))

    def _search(self, text: str, messages: list[Message]) -> list[Span] | None:
        """The turns between their delimiters, or None if any of them is in doubt."""
        opening = self.delimiters.opening
        if not opening:
            return None
        spans, stop, place = [], 0, 0
        for number, message in enumerate(messages):
            if message.get("tool_calls") or opening in message["content"]:
                return None
            if message["role"] != "assistant":
                continue
            if (found := text.find(opening, place)) < 0:
                return None
            start = found + len(opening)
            closing = self.delimiters.last_closing if number == len(messages) - 1 else self.delimiters.closing
            # The next opening may begin with this turn's closing, so the search goes on from before that.
            place = _end_of_content(text, start, message["content"], closing)
            if place < 0 and number and messages[number - 1]["role"] == "user":
                place = _end_of_answer(text, start, message["content"], closing)
            if start <= stop or place < 0 or text.find(opening, start, place) >= 0:
                return None
            stop = place + len(closing)
            spans.append((start, stop))
        return spans

    def _render_each(self, text: str, messages: list[Message], tools: Tools) -> Iterator[Span]:
        stop = 0
        for number, message in enumerate(messages):
            if message["role"] != "assistant":
                continue
            span = self._turn(text, messages, number, tools)
            if span is None or span[0] < stop:
                raise DataError(
                    f"turn {number}, the assistant's, cannot be found in what the chat template makes of the "
                    "conversation, so its labels would be a guess. Give a template with chat_template= that puts "
                    "{% generation %} and {% endgeneration %} around what the assistant writes",
                    TURN_NOT_FOUND,
                )
            stop = span[1]
            yield span

    def _turn(self, text: str, messages: list[Message], number: int, tools: Tools) -> Span | None:
        """Where message `number` lies in `text`, which is the whole conversation."""
        known, prompt = self.delimiters, self._prompt(messages[:number], tools)
        so_far = text if number == len(messages) - 1 else self.template.render(messages[: number + 1], tools)
        start, own_start = self._start(text, prompt, messages), self._start(so_far, prompt, messages)
        if start is None or own_start is None:
            return None
        turn = so_far[own_start:].removesuffix(known.trailer)
        # The turn is certain if the template only appends. Otherwise it must also be seen to hold the message.
        only_appends = text.startswith(prompt + turn)
        if turn.strip() and text.startswith(turn, start) and (only_appends or self._is_turn(turn, messages[number])):
            return start, start + len(turn)
        # The template writes the turn differently once others follow it, so look for the token that ends it.
        for closing in filter(None, [*self.special_token.findall(turn)[-1:], known.closing]):
            stop = _after_occurrence(text, closing, max(1, turn.count(closing)), start)
            if stop is not None and self._is_turn(text[start:stop], messages[number]):
                return start, stop
        return None

    def _prompt(self, earlier: list[Message], tools: Tools) -> str:
        """The text before an assistant's turn that follows the `earlier` messages."""
        if not earlier:  # templates cannot render an empty conversation, so see what comes before a trial turn
            return self.template.render(_TRIAL[1:3], tools).partition(_TRIAL[1]["content"])[0].rstrip(" ")
        prompt = self.template.render(earlier, tools, add_generation_prompt=True)
        return prompt.removesuffix(self.delimiters.prompt_excess) + self.delimiters.prompt_lack

    def _start(self, text: str, prompt: str, messages: list[Message]) -> int | None:
        """Where the turn that follows `prompt` starts in `text`."""
        if text.startswith(prompt):
            return len(prompt)
        # The template has rewritten what comes before the turn. Count the headers, which it leaves as they are.
        header = self.delimiters.opening
        if header and not prompt.endswith(header):  # a turn that follows a tool's result may have another header
            starts = [token.start() for token in self.special_token.finditer(prompt)]
            header = prompt[starts[-1] :] if starts else ""
        if not header or any(header in each for each in texts_in(messages)):  # which would spoil the count
            return None
        return _after_occurrence(text, header, prompt.count(header), 0)

    def _is_turn(self, found: str, message: Message) -> bool:
        """Whether `found` holds the message's answer and the names of its tool calls, and no later turn's header."""
        names = [_name_of(call) for call in message.get("tool_calls", ())]
        content, opening = message.get("content") or "", self.delimiters.opening
        holds_message = all(part in found for part in [_answer(content), *names])
        return holds_message and found.count(opening) <= content.count(opening)


def _delimiters(template: ChatTemplate, special_token: re.Pattern[str], system: list[Message]) -> Delimiters:
    """Read the delimiters from the trial conversation. Its first answer shows how a turn looks once others follow."""
    question, answer, next_question, last_answer = (message["content"] for message in _TRIAL)
    text = template.render(system + _TRIAL)
    found = re.search(f"{question}(.*){answer}(.*){next_question}.*{last_answer}(.*)", text, re.DOTALL)
    if found is None:
        return Delimiters()
    before, between, tail = found.groups()
    unprompted, prompt = (
        template.render(system + _TRIAL[:1], add_generation_prompt=flag).rpartition(question)[2]
        for flag in (False, True)
    )
    if prompt == unprompted:  # there is no generation prompt, so all that comes before the content is the header
        opening = before.rstrip(" ")
    else:
        opening = _shared_start(before, prompt)
        if opening not in (before, prompt):
            opening = _PART_OF_A_TAG.sub("", opening)
    shared = _shared_start(opening, prompt)
    # Without a special token, a turn ends with what the template writes after every turn.
    plain = _shared_start(between, tail)
    plain = _through_first_token(plain, special_token) or plain.rstrip() or plain
    closing, last_closing = (
        _through_first_token(after, special_token, at_start=True) or plain for after in (between, tail)
    )
    # Command R7B ends the answer with one token and then the turn with the EOS, which the model must learn to write.
    with_eos = closing + template.variables.get("eos_token", "")
    if between.startswith(with_eos) and tail.startswith(with_eos):
        closing = last_closing = with_eos
    return Delimiters(
        opening, closing, last_closing, tail[len(last_closing) :], prompt[len(shared) :], opening[len(shared) :]
    )


def _shared_start(one: str, other: str) -> str:
    return os.path.commonprefix([one, other])  # noqa: RUF071 (these are no paths)


def _through_first_token(text: str, special_token: re.Pattern[str], *, at_start: bool = False) -> str:
    """`text` as far as the end of its first special token. With `at_start`, only white space may come before that."""
    found = special_token.search(text)
    return text[: found.end()] if found and not (at_start and text[: found.start()].strip()) else ""


def _end_of_content(text: str, start: int, content: str, closing: str) -> int:
    """Where `closing` follows the turn with this content that begins at `start`, or -1 if the text differs."""
    if text.startswith(content + closing, start):
        return start + len(content)
    first = _SPACES.match(text, start).end()  # type: ignore[union-attr]
    for written in (content.lstrip(), content.strip()):
        if text.startswith(written + closing, first):
            return first + len(written)
    return -1


def _end_of_answer(text: str, start: int, content: str, closing: str) -> int:
    """As `_end_of_content`, where the template has removed, added or reformatted the reasoning before the answer."""
    if not closing or closing in content or (end := text.find(closing, start)) < 0:
        return -1
    answer = _answer(content)
    return end if answer and text[start:end].rstrip().endswith(answer) else -1


def texts_in(value: Any) -> Iterator[str]:
    """Every text in a message or a list of them, at any depth, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from texts_in(item)


def _answer(content: str) -> str:
    return content.rpartition("</think>")[2].strip()


def _name_of(call: Message) -> str:
    function = call.get("function")
    return str((function if isinstance(function, dict) else call).get("name", ""))


def _after_occurrence(text: str, part: str, number: int, start: int) -> int | None:
    """Where occurrence `number` of `part` ends, counting from 1 and from `start`."""
    for _ in range(number):
        if (found := text.find(part, start)) < 0:
            return None
        start = found + len(part)
    return start
