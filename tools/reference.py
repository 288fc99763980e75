"""Writes the pages of docs/reference that are made from the code: python tools/reference.py

Functions and classes come from their docstrings, options from the fields of their dataclasses, and commands from their
help. A test checks that the pages are current.
"""

import dataclasses
import importlib
import inspect
import re
import textwrap
import typing
from pathlib import Path

import click

from coconut_data.source import CoconutSource
from corpora.cli.main import cli
from corpora.core.options import option_names
from corpora.hf.builder import Preparing
from corpora.registry import BUILDERS, resolve
from corpora.routing import option_groups
from corpora.sources.base import Source

FOLDER = Path(__file__).parents[1] / "docs/reference"
MODULES = ["corpora", "corpora.llmc", "corpora.megatron", "coconut_data", "redpajama_v2"]
NOTICE = "<!-- Made from the code by tools/reference.py. Edit the code, and run that again. -->"


def markdown(docstring):
    """A docstring with its `Args:` as a list, and its `>>>` examples as code."""
    parts = []
    for paragraph in inspect.cleandoc(docstring or "").split("\n\n"):
        heading, _, rest = paragraph.partition("\n")
        if paragraph.lstrip().startswith(">>>") or heading == "Example:":
            code = textwrap.dedent(rest if heading == "Example:" else paragraph)
            parts.append(f"```pycon\n{re.sub(r' *# doctest:.*', '', code)}\n```")
        elif heading in ("Args:", "Attributes:", "Raises:"):
            items = re.sub(r"^(\S[^:\n]*):", r"- `\1`:", textwrap.dedent(rest), flags=re.MULTILINE)
            parts += [f"**{heading}**", items]
        elif heading in ("Returns:", "Yields:"):
            parts.append(f"**{heading}** {textwrap.dedent(rest)}")
        else:
            parts.append(paragraph)
    return "\n\n".join(parts)


def call(name, function):
    """A signature without its annotations, wrapped to the page's width."""
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    text = name + str(signature.replace(parameters=parameters, return_annotation=signature.empty))
    return f"```text\n{textwrap.fill(text, 88, subsequent_indent='    ')}\n```"


def own_members(kind):
    """The public methods and properties that this package gives a class."""
    owners = [owner for owner in kind.__mro__ if owner.__module__.partition(".")[0] in MODULES]
    if hasattr(kind, "BUILDER_CONFIGS") or kind.__module__.startswith("corpora.steps"):
        return {}  # their methods are for `datasets` and the pipeline to call
    names = dict.fromkeys(name for owner in owners for name in vars(owner) if not name.startswith("_"))
    members = {name: inspect.getattr_static(kind, name) for name in names}
    return {
        name: getattr(kind, name) for name, member in members.items() if hasattr(member, "__get__") and member.__doc__
    }


def python_page():
    yield "# Functions and classes"
    yield "These names are the public interface. Every other module is internal."
    for module in map(importlib.import_module, MODULES):
        yield f"## {module.__name__}"
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value):
                continue
            yield f"### {name}"
            if not (inspect.isclass(value) and issubclass(value, Exception)):
                yield call(f"{module.__name__}.{name}", value)
            yield markdown(value.__doc__)
            for member_name, member in own_members(value).items() if inspect.isclass(value) else ():
                yield f"#### {name}.{member_name}"
                yield call(member_name, member) if inspect.isroutine(member) and callable(member) else ""
                yield markdown(member.__doc__)


def option_rows(kind, without=()):
    names, hints = set(option_names(kind)) - {"name", *without}, typing.get_type_hints(kind)
    for field in (field for field in dataclasses.fields(kind) if field.name in names):
        types = [hints[field.name], *typing.get_args(hints[field.name])]
        literals = [each for each in types if typing.get_origin(each) is typing.Literal]
        choices = ", ".join(f"`{choice}`" for each in literals for choice in typing.get_args(each))
        default = "" if field.default in (None, (), dataclasses.MISSING) else f"`{field.default!r}`"
        meaning = re.sub(r"<\|\w+\|>", r"`\g<0>`", field.metadata["help"]).replace("|", r"\|")
        yield f"| `{field.name}` | {default} | {meaning}{f' One of {choices}.' if choices else ''} |"


def option_table(rows):
    rows = "\n".join(rows)
    return f"| Option | Default | Meaning |\n|---|---|---|\n{rows}" if rows else "It has no options of its own."


def summary(kind):
    """The first paragraph of a docstring. Later ones are for those who work on the class."""
    return inspect.cleandoc(kind.__doc__).partition("\n\n")[0]


def options_page():
    yield "# Sources and their options"
    yield (
        "These are the keywords of `load_dataset`. In a command, most are flags of the same name with hyphens, as "
        "[the commands](commands.md) show. An unknown option or value is an error."
    )
    configs, groups = {}, {}
    for path, target in BUILDERS.items():
        builder = resolve(target)
        for name in builder.builder_configs:
            kind = builder._source_class(name)
            configs.setdefault((path, kind), []).append(name)
            groups.update(dict.fromkeys(option_groups(kind)[1:]))
    yield from ["## Every source", option_table([*option_rows(Source), *option_rows(Preparing)])]
    for group in groups:
        yield from [f"## Text sources: {group.__name__.lower()}", summary(group), option_table(option_rows(group))]
    yield from ["## Every source of coconut_data", option_table(option_rows(CoconutSource, option_names(Source)))]
    for (path, kind), names in configs.items():
        common = option_names(CoconutSource if issubclass(kind, CoconutSource) else Source)
        yield from [f"## {path}: {', '.join(names)}", summary(kind), option_table(option_rows(kind, common))]
        if refused := [name for name in option_names(Source) if name not in option_names(kind)]:
            yield f"It does not take {', '.join(f'`{name}`' for name in refused)}."


def commands_page(command=cli, parent=None):
    context = click.Context(command, parent, command.name, terminal_width=100, help_option_names=[])
    yield f"## {context.command_path}" if parent else "# Commands"
    yield f"```text\n{command.get_help(context)}\n```"
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from commands_page(command.get_command(context, name), context)


def pages():
    """The text of each page, by its file."""
    parts = {"python.md": python_page(), "options.md": options_page(), "commands.md": commands_page()}
    return {FOLDER / name: "\n\n".join([NOTICE, *filter(None, each)]) + "\n" for name, each in parts.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
