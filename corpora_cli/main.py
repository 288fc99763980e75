"""The entry point: finds the command, and turns a user's mistake into one message."""

import atexit
import gc
import os
import sys
import warnings
from typing import Any

import click

from corpora import CorporaError, OptionError
from corpora.registry import resolve
from corpora_cli.terminal import print_lines

# Command modules import only click at the top, and the library inside their functions, so that --help is instant.
COMMANDS = {
    "build": "corpora_cli.build:build",
    "plan": "corpora_cli.plan:plan",
    "inspect": "corpora_cli.stored:inspect",
    "verify": "corpora_cli.stored:verify",
    "convert": "corpora_cli.stored:convert",
    "publish": "corpora_cli.publish:publish",
    "trace": "corpora_cli.trace:trace",
    "prompts": "corpora_cli.prompts:prompts",
    "evalfile": "corpora_cli.evalfile:evalfile",
    "coconut": "corpora_cli.coconut:coconut",
}
REDPAJAMA_COMMANDS = {
    "download": "corpora_cli.download:download",
    "report": "corpora_cli.report:report",
    "dedup": "corpora_cli.dedup:dedup",
}


class LazyGroup(click.Group):
    """Imports only the command that is run."""

    def __init__(self, name: str, targets: dict[str, str], **settings: Any) -> None:
        super().__init__(name, **settings)
        self.targets = targets

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.targets, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve(self.targets[cmd_name]) if cmd_name in self.targets else self.commands.get(cmd_name)


cli = LazyGroup(
    "corpora",
    COMMANDS,
    help="From a public corpus to a training batch.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
cli.add_command(LazyGroup("redpajama", REDPAJAMA_COMMANDS, help="Mirror, examine and deduplicate RedPajama-V2."))
click.version_option(package_name="llm-corpora")(cli)


def main() -> None:
    # We do no linear algebra, and OpenBLAS would start a spinning thread for each core when numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # --workers says how many cores to use
    # Imports and a tokenizer's tables are many objects and no garbage, which the collector would go over many times.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
    try:
        sys.exit(cli(standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        click.echo("Interrupted. Run the same command again to go on.", err=True)
        sys.exit(130)
    except CorporaError as error:
        _say(f"Error: {error}")
        sys.exit(2 if isinstance(error, OptionError) else 1)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _say(f"Error: {where}{error.strerror or error}. Put that right, and run the command again.")
        sys.exit(1)


def _say(message: str) -> None:
    print_lines(message.split("\n"), err=True)
