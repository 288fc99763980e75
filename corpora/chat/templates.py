"""A tokenizer's chat template, which `transformers` renders in its sandbox. That is imported only when one is used."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from corpora.core.errors import DataError, OptionError
from corpora.core.options import digest
from corpora.tokenization.folders import TOKENIZER_FILE, named_roles, read_settings
from corpora.tokenization.loading import load_with_transformers
from corpora.tokenization.tokenizer import Tokenizer

Message = dict[str, Any]
Tools = list[dict[str, Any]] | None
Span = tuple[int, int]
"""Where a stretch of a text starts and stops."""

TEMPLATE_FAILED = "chat template failed"
_GENERATION_MARK = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
_TEMPLATE_FILE = "chat_template.jinja"
_TEMPLATE_DATE = datetime(2024, 7, 26)
"""What a template gets when it asks for today's date. With the real one, the same data would give other ids tomorrow,
and a resumed run other blocks. Llama 3's templates write this date where they have no clock."""
_DATE_CODE = re.compile("%(-?)([aAbBcCdDeFgGhHIjmMprRSTuUVwWxXyY])")


class Rendered(NamedTuple):
    text: str
    marked: list[Span]
    """The characters that the template put between `{% generation %}` and `{% endgeneration %}`."""


@dataclass(frozen=True)
class ChatTemplate:
    """Gives the text that `apply_chat_template` gives. It can be pickled, since it holds nothing compiled."""

    source: str
    source_with_tools: str
    """The template for a conversation that lists tools. Few tokenizers have a separate one."""
    variables: dict[str, Any]
    """The special tokens by role, such as `bos_token`."""

    @property
    def fingerprint(self) -> str:
        return digest([self.source, self.source_with_tools, self.variables])

    def has_marks(self, tools: Tools = None) -> bool:
        return bool(_GENERATION_MARK.search(self._source_for(tools)))

    def render(self, messages: list[Message], tools: Tools = None, *, add_generation_prompt: bool = False) -> str:
        return self.render_all([messages], tools, add_generation_prompt=add_generation_prompt)[0].text

    def render_all(
        self, conversations: Sequence[list[Message]], tools: Tools = None, *, add_generation_prompt: bool = False
    ) -> list[Rendered]:
        """Render each conversation once. If the template fails on any of them, this raises `DataError`."""
        from transformers.utils.chat_template_utils import render_jinja_template

        has_marks = self.has_marks(tools)
        try:
            texts, marks = render_jinja_template(
                conversations=conversations,
                tools=tools,
                chat_template=self._source_for(tools),
                return_assistant_tokens_mask=has_marks,
                add_generation_prompt=add_generation_prompt,
                **self.variables,
            )
        except MemoryError:
            raise
        except Exception as error:  # a template is a program, and can fail in any way
            raise DataError(
                f"the chat template failed on it ({type(error).__name__}: {error}). Correct the row, or give another "
                "template with chat_template=",
                TEMPLATE_FAILED,
            ) from None
        return list(map(Rendered, texts, marks if has_marks else [[]] * len(texts)))

    def _source_for(self, tools: Tools) -> str:
        return self.source if tools is None else self.source_with_tools


def load_chat_template(
    spec: Any, tokenizer: Tokenizer, chat_template: str | None = None, token: str | bool | None = None
) -> ChatTemplate:
    """The template of the tokenizer that was loaded from `spec`, or else `chat_template`, which is a text or a file."""
    given = None if chat_template is None else _text_or_file(chat_template)
    own, variables = _own_template(spec, token)
    named = own if isinstance(own, dict) else {"default": own}
    source = given or named.get("default")
    if not source:
        raise OptionError(
            f"The tokenizer {tokenizer.name} has no default chat template. Give a template's text or file with "
            "chat_template= (--chat-template), or use the tokenizer of a chat model."
        )
    if tokenizer.eos_token is not None:
        variables["eos_token"] = tokenizer.eos_token
    source_with_tools = given or named.get("tool_use") or source
    _check_syntax({source, source_with_tools})
    return ChatTemplate(_with_fixed_date(source), _with_fixed_date(source_with_tools), variables)


def _with_fixed_date(source: str) -> str:
    """The template with a `strftime_now` of its own. That is a macro, since the sandbox takes no Python function."""
    if "strftime_now" not in source:
        return source
    filters = ""
    for unpadded, letter in sorted(set(_DATE_CODE.findall(source))):
        text = _TEMPLATE_DATE.strftime(f"%{letter}")
        text = (text.lstrip("0") or "0") if unpadded else text
        filters += f" | replace('%{unpadded}{letter}', {text!r})"
    # Jinja drops the newline after a tag, so the template itself still begins at the start of a line.
    return "{% macro strftime_now(format) %}{{ format" + filters + " }}{% endmacro %}\n" + source


def _own_template(spec: Any, token: str | bool | None) -> tuple[Any, dict[str, Any]]:
    """The tokenizer's template, which may be None or a dict of named ones, and its special tokens by role."""
    if isinstance(spec, str | os.PathLike):
        path = Path(spec).expanduser()
        if os.path.isfile(path):
            return _template_beside(path.parent) if path.name == TOKENIZER_FILE else (None, {})
        spec = load_with_transformers(os.path.expanduser(spec), token)
    return getattr(spec, "chat_template", None), dict(getattr(spec, "special_tokens_map", {}))


def _template_beside(folder: Path) -> tuple[Any, dict[str, Any]]:
    """What the files beside a `tokenizer.json` say."""
    settings = read_settings(folder)
    file = folder / _TEMPLATE_FILE
    own = _read(file) if file.is_file() else settings.tokenizer.get("chat_template")
    if isinstance(own, list):
        own = {each["name"]: each["template"] for each in own}
    return own, {role: text for role, text in named_roles(settings).items() if text}


def _text_or_file(chat_template: str) -> str:
    if os.path.isfile(path := os.path.expanduser(chat_template)):
        chat_template = _read(Path(path))
        if "{{" not in chat_template or chat_template.lstrip("{ \n").startswith('"chat_template"'):
            raise OptionError(f"{path} is no chat template. Give a file that holds only the template's Jinja text.")
    elif "{{" not in chat_template:
        raise OptionError(
            f"chat_template={chat_template!r:.200} is neither a file nor a template's text. Check the path."
        )
    return chat_template


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise OptionError(f"The chat template {path} cannot be read ({error}). Save it as UTF-8.") from None


def _check_syntax(sources: set[str]) -> None:
    """Rendering no conversation compiles the template, so that a fault in it is not blamed on a row."""
    from jinja2 import TemplateSyntaxError
    from transformers.utils.chat_template_utils import render_jinja_template

    for source in sources:
        try:
            render_jinja_template(conversations=[], chat_template=source)
        except TemplateSyntaxError as error:
            raise OptionError(
                f"The chat template is not valid Jinja, in line {error.lineno}: {error.message} Correct it, or give "
                "another with chat_template=."
            ) from None
