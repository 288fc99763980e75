"""A group of commands, each of which is imported only when it is run or its help is shown."""

from collections.abc import Mapping
from typing import Any

import click

from corpora.registry import resolve


class Commands(click.Group):
    """`targets` gives each command's `"module:name"`. Help lists them in that order, which is the order of use."""

    def __init__(self, name: str, targets: Mapping[str, str], **settings: Any) -> None:
        super().__init__(name, **settings)
        self._targets = targets

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._targets)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve(self._targets[cmd_name]) if cmd_name in self._targets else None
