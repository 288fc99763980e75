"""The entry point: finds the command, and turns a user's mistake into one message."""

import atexit
import gc
import io
import os
import sys
import warnings

import click

from corpora import CorporaError, OptionError
from corpora.cli.groups import Commands
from corpora.cli.terminal import print_lines
from corpora.core.redaction import redact
from corpora.registry import COMMANDS

cli = Commands(
    "corpora",
    COMMANDS,
    help="From a public corpus to a training batch.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
click.version_option(package_name="llm-corpora")(cli)


def main() -> None:
    # Give OpenBLAS one thread. We do no linear algebra, and it would start a busy thread for each core when numpy is
    # imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # --workers says how many cores to use
    # Collect garbage less often, and not at exit. Imports and a tokenizer's tables make many objects that stay alive,
    # which the collector would scan again and again.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
    try:
        sys.exit(cli(standalone_mode=False))
    except click.ClickException as error:
        text = io.StringIO()
        error.show(text)
        _say(text.getvalue().rstrip())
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
    print_lines(redact(message).split("\n"), err=True)
