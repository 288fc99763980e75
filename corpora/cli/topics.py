"""Commands whose flags come from the fields of the library's dataclasses, and whose help groups them by topic."""

import dataclasses
import typing
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Literal

import click

from corpora.registry import SOURCES, family_of, resolve

Flags = Callable[[], Iterable[click.Option]]


class Count(click.ParamType):  # type: ignore[type-arg]
    """A whole number, which may be written as 1e9, 100M or 2.5B."""

    name = "count"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        from corpora.core.options import parse_count

        number = parse_count(str(value))
        if number is None:
            self.fail(f"{value!r} is not a count such as 50000, 1e9, 100M or 2.5B.", param, ctx)
        return number


class TopicFlag(click.Option):
    """A flag that help lists under a heading of its own."""

    def __init__(self, names: Sequence[str], *, topic: str, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.topic = topic


class TopicCommand(click.Command):
    """A command whose help groups its flags by topic, and that gets further flags from the function `more_flags`.

    That function imports the library, so it is called only when the command is run or its own help is shown.
    """

    def __init__(self, *args: Any, more_flags: Flags = tuple, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self._more_flags = more_flags

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._made_flags, *super().get_params(ctx)]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        topics: dict[str, list[tuple[str, str]]] = {"Options": []}
        for flag in self.get_params(ctx):
            if isinstance(flag, click.Option) and (record := flag.get_help_record(ctx)):
                topics.setdefault(flag.topic if isinstance(flag, TopicFlag) else "Options", []).append(record)
        for topic, records in topics.items():
            with formatter.section(topic):
                formatter.write_dl(records)

    @cached_property
    def _made_flags(self) -> list[click.Option]:
        """The flags of `more_flags` that the command does not declare itself. Of two with one name, the first stays."""
        flags: dict[str | None, click.Option] = {}
        for flag in self._more_flags():
            flags.setdefault(flag.name, flag)
        return [flag for flag in flags.values() if all(flag.name != own.name for own in self.params)]


def flags_of(kind: Any, topic: str, *, without: Iterable[str] = ()) -> list[click.Option]:
    """A flag for each option of a dataclass. `corpora.core.options.option` says how each is written."""
    from corpora.core.options import option_names

    names, hints = set(option_names(kind)) - set(without), typing.get_type_hints(kind)
    fields = (field for field in dataclasses.fields(kind) if field.name in names and field.metadata.get("flag", True))
    return [_flag(field, hints[field.name], topic) for field in fields]


def source_flags(*, without: Iterable[str] = ()) -> list[click.Option]:
    """The flags of every text source, each under the names of the sources that take it."""
    kinds = {family_of(name): kind for name, target in SOURCES.items() if (kind := resolve(target)).text_field}
    flags: dict[str | None, click.Option] = {}
    owners: dict[str | None, list[str]] = {}
    for family, kind in kinds.items():
        for flag in flags_of(kind, "", without=without):
            flags.setdefault(flag.name, flag)
            owners.setdefault(flag.name, []).append(family)
    for name, flag in flags.items():
        assert isinstance(flag, TopicFlag)
        flag.topic = "Reading" if len(owners[name]) >= len(kinds) - 1 else f"For {', '.join(owners[name])}"
    return list(flags.values())


def split_at_commas(item: Callable[[str], Any]) -> Callable[..., list[Any] | None]:
    """The callback of a flag for a list, which may be repeated or hold commas."""

    def split(_context: click.Context, _flag: click.Parameter, values: tuple[str, ...]) -> list[Any] | None:
        try:
            return [item(part.strip()) for value in values for part in value.split(",")] or None
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return split


def _flag(field: "dataclasses.Field[Any]", hint: Any, topic: str) -> TopicFlag:
    """The flag for one field. An absent flag gives None, so that the library's default holds."""
    described, spelling = field.metadata, field.metadata.get("flag")
    name = spelling if isinstance(spelling, str) else f"--{field.name.replace('_', '-')}"
    options = typing.get_args(hint)
    kind = options[0] if type(None) in options else hint
    settings: dict[str, Any] = {"metavar": described.get("metavar"), "help": described.get("help", "")}
    if kind is bool:
        name = name if field.default is False else f"{name}/--no-{name[2:]}"
        settings.update(is_flag=True, default=None)
    elif typing.get_origin(kind) is tuple:
        settings["multiple"] = True
        if not described.get("holds_commas"):
            settings.update(callback=split_at_commas(int if int in typing.get_args(kind) else str), metavar="A,B")
    elif typing.get_origin(kind) is Literal:
        settings["type"] = click.Choice(typing.get_args(kind))
    else:
        settings["type"] = _unescaped if described.get("holds_escapes") else {int: Count(), float: float}.get(kind, str)
    if field.default not in (None, (), dataclasses.MISSING) and field.default is not False:
        shown = "on" if field.default is True else f"{field.default:,}" if kind is int else field.default
        settings["help"] += f"  [default: {shown}]"
    return TopicFlag([name, field.name], topic=topic, **settings)


def _unescaped(text: str) -> str:
    """Turn a backslash and `n` or `t`, as a shell passes them, into the newline or tab that the user means."""
    return text.replace("\\n", "\n").replace("\\t", "\t")
