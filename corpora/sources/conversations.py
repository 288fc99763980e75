"""The options that make a source's rows conversations, or prompts with completions, and the checking of such a row."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.arrays import strings, type_at, utf8_strings
from corpora.core.documents import TEXT, Documents
from corpora.core.errors import OptionError
from corpora.core.options import option
from corpora.io.column_types import AS_JSON, JSON_TEXT, is_list
from corpora.io.locations import File
from corpora.io.records import Reader

CONVERSATION = "_conversation"
"""The column that carries a row past the steps, as JSON: `[messages, tools]` or `[prompt, completion]`."""

ROLES = ("system", "developer", "user", "assistant", "tool", "ipython")
_ROLE_OF = {role: role for role in ROLES} | {"human": "user", "gpt": "assistant", "observation": "tool"}
_SHAREGPT_KEYS = {"from": "role", "value": "content"}
_encode_json, _decode_json = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode


@dataclass(frozen=True, kw_only=True)
class ConversationOptions:
    """The options of a source that can read conversations in place of a text column."""

    messages_column: str | None = option(
        None, "The column of conversations: lists of role and content, or of from and value.", metavar="NAME"
    )
    tools_column: str | None = option(
        None, "With messages_column: the column that lists the tools which a conversation may call.", metavar="NAME"
    )
    prompt_column: str | None = option(None, "The column of prompts, which are not trained on.", metavar="NAME")
    completion_column: str | None = option(None, "The column of completions, which are trained on.", metavar="NAME")
    chat_template: str | None = option(
        None, "A chat template's text or file, in place of the tokenizer's.", metavar="FILE", private=True
    )
    overlong: Literal["drop", "truncate"] | None = option(
        None, "What to do with a conversation that is longer than seq_len. By default it is dropped."
    )

    @cached_property
    def conversation_columns(self) -> tuple[str, ...]:
        """The columns that the options name. There are none if the rows are plain text."""
        names = (self.messages_column, self.tools_column, self.prompt_column, self.completion_column)
        return tuple(name for name in names if name is not None)

    @property
    def carried_columns(self) -> tuple[str, ...]:
        """The string columns that `with_conversations` adds beside the text."""
        return (CONVERSATION,) if self.conversation_columns else ()

    def check_conversation_options(self, text_column: str) -> None:
        """Refuse options that do not go together, with each other or with the source's `text_column`."""
        has_messages = self.messages_column is not None
        if has_messages and (self.prompt_column is not None or self.completion_column is not None):
            raise OptionError("Give either messages_column, or prompt_column and completion_column, but not both.")
        if (self.prompt_column is None) != (self.completion_column is None):
            raise OptionError("prompt_column and completion_column go together. Give both.")
        for name in ("tools_column", "chat_template"):
            if getattr(self, name) is not None and not has_messages:
                raise OptionError(f"The option {name} needs messages_column. Add it, or leave {name} out.")
        if self.overlong is not None and not self.conversation_columns:
            raise OptionError("The option overlong needs messages_column or prompt_column. Add one, or leave it out.")
        if self.conversation_columns and text_column != TEXT:
            raise OptionError("messages_column and prompt_column take the place of text_column. Leave that out.")
        if len(set(self.conversation_columns)) < len(self.conversation_columns):
            raise OptionError(f"Two options name the same column, {self.conversation_columns[0]!r}. Give each its own.")

    def stored_columns(self, columns: Set[str]) -> set[str]:
        """What must be read so that `with_conversations` can supply `columns`."""
        return {*columns, *(name + AS_JSON for name in self.conversation_columns)} - {TEXT, CONVERSATION}

    def with_conversations(
        self,
        batches: Iterable[Documents],
        reader: Reader,
        sample: Callable[[], pa.Schema],
        stored_type: Callable[[str, str], pa.DataType | None],
    ) -> Iterator[Documents]:
        """Batches of `stored_columns`, without their bad rows, and with the columns `text` and `CONVERSATION`.

        `sample` gives the source's columns, for the error about a missing one. `stored_type` gives the type with which
        a file stores a column, or None if that is unknown.
        """
        for documents in batches:
            stored = [documents.column(name + AS_JSON) for name in self.conversation_columns]
            for name, column in zip(self.conversation_columns, stored, strict=True):
                if column.null_count == documents.size and type_at(sample(), name) is None:
                    found = ", ".join(sample().names)
                    raise OptionError(
                        f"There is no column {name!r} to take conversations from. The columns are {found}."
                    )
            keep, texts, rows = np.ones(documents.size, bool), [], []
            for index, cells in enumerate(zip(*(column.to_pylist() for column in stored), strict=True)):
                file = documents.files[index]
                try:
                    values = [cell and _decode_json(cell) for cell in cells]
                    if any(cell and ":null" in cell for cell in cells):
                        types = (stored_type(file, name) for name in self.conversation_columns)
                        values = list(map(_without_padding, values, types))
                    text, row = self._conversation(values)
                except (ValueError, msgspec.DecodeError, RecursionError) as error:
                    reader.bad_row(File(file, file), f"row {documents.rows[index]}", str(error))
                    keep[index] = False
                else:
                    texts.append(text)
                    rows.append(_encode_json(row))
            good = documents.where(keep)
            columns = {name: good.column(name) for name in good.table.column_names}
            if good.size:
                yield good.with_columns(columns | {TEXT: strings(texts), CONVERSATION: utf8_strings(rows)})

    def _conversation(self, values: Sequence[Any]) -> tuple[str, Sequence[Any]]:
        """A row's `text` and its `CONVERSATION`, from its `conversation_columns`. A bad row raises `ValueError`."""
        if self.messages_column is None:
            for name, value in zip(self.conversation_columns, values, strict=True):
                if not isinstance(value, str):
                    raise ValueError(f"{name} must be text, but it is {value!r:.60}")
            return "\n".join(values), values
        messages = _messages(self.messages_column, values[0])
        tools = None if self.tools_column is None else _tools(self.tools_column, values[1])
        return "\n".join([message["content"] for message in messages if "content" in message]), [messages, tools]


def conversations_of(source: object) -> ConversationOptions | None:
    """The source's options, if they make its rows conversations or prompts with completions."""
    return source if isinstance(source, ConversationOptions) and source.conversation_columns else None


def refuse_in_build(source: object) -> None:
    if conversations_of(source):
        raise OptionError(
            "A build cannot store labels, so it takes neither messages_column nor prompt_column. Pass them to "
            'load_dataset("corpora", ...), whose result can be kept with save_to_disk.'
        )


def without_unset_conversation_options(settings: dict[str, Any]) -> dict[str, Any]:
    """A source's settings without those of these options that are not set, so that older builds still match."""
    names = {field.name for field in fields(ConversationOptions)}
    return {name: value for name, value in settings.items() if value is not None or name not in names}


def _messages(column: str, value: Any) -> list[dict[str, Any]]:
    messages = []
    for number, turn in enumerate(_list_in(column, value, "turns")):
        # Most turns are already in their final form, and recognizing that is quicker than making them anew.
        if type(turn) is dict and len(turn) == 2 and type(turn.get("content")) is str and turn.get("role") in ROLES:
            messages.append(turn)
            continue
        try:
            messages.append(_message(turn))
        except ValueError as error:
            raise ValueError(f"turn {number} of {column} {error}") from None
    return messages


def _message(turn: Any) -> dict[str, Any]:
    """A turn with a known `role`, text as its `content`, and its other fields as they are."""
    if not isinstance(turn, dict):
        raise ValueError(f"must be an object with a role and a content, but it is {turn!r:.60}")
    # Leave out null fields, such as OpenAI's `tool_calls: null`, which a template would take for values.
    message = {key: value for key, value in turn.items() if value is not None}
    if "role" not in message:
        message = {_SHAREGPT_KEYS.get(key, key): value for key, value in message.items()}
    if "role" not in message:
        raise ValueError(f"has no role. Its fields are {list(turn)}. Give it role and content, or from and value")
    if not isinstance(message["role"], str) or message["role"] not in _ROLE_OF:
        raise ValueError(f"has the unknown role {message['role']!r:.60}. Use one of {', '.join(_ROLE_OF)}")
    message["role"] = _ROLE_OF[message["role"]]
    calls = message.get("tool_calls", [])
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise ValueError(f"must have a list of objects as its tool_calls, but has {calls!r:.60}")
    if "content" in message:
        message["content"] = _text_of(message["content"])
    elif not calls:
        raise ValueError("has no content. Give it a text, which may be empty")
    return message


def _text_of(content: Any) -> str:
    """The content is a text, or a list of text parts as OpenAI's API writes them."""
    if isinstance(content, str):
        return content
    parts = content if isinstance(content, list) and content else [None]
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts):
        raise ValueError(f"must have text as its content, but has {content!r:.60}")
    return "".join(part["text"] for part in content)


def _tools(column: str, value: Any) -> list[dict[str, Any]] | None:
    tools = [] if value is None or value == "" else _list_in(column, value, "tools")
    if not all(isinstance(tool, dict) for tool in tools):
        raise ValueError(f"{column} must hold an object for each tool, but it is {value!r:.60}")
    return tools or None


def _list_in(column: str, value: Any, what: str) -> list[Any]:
    """A list, which may be written as JSON text, as it must be in a CSV file."""
    try:
        parsed = msgspec.json.decode(value) if isinstance(value, str) else value
    except (msgspec.DecodeError, RecursionError):
        parsed = None
    if not isinstance(parsed, list):
        raise ValueError(f"{column} must be a list of {what}, but it is {value!r:.60}")
    return parsed


def _without_padding(value: Any, dtype: pa.DataType | None) -> Any:
    """Arrow gives a tool call the arguments of all other calls, as nulls. A model must not learn to write those.

    The nulls of a part that is stored as JSON are real, and stay. A value of unknown type may have come through Arrow.
    """
    if dtype == JSON_TEXT:
        return value
    if isinstance(value, list):
        item_type = dtype.value_type if dtype is not None and is_list(dtype) else None
        return [_without_padding(item, item_type) for item in value]
    if not isinstance(value, dict):
        return value
    types = {field.name: field.type for field in dtype} if dtype is not None and pa.types.is_struct(dtype) else {}
    return {key: _without_padding(item, types.get(key)) for key, item in value.items() if item is not None}
