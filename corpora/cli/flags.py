"""The flags that several commands share. Each reaches its command under the name of the library's option."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from corpora.cli.topics import TopicFlag, split_at_commas

Decorator = Callable[[Any], Any]


def together(*flags: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


def several(*names: str, help: str) -> Decorator:
    """A flag for a list: repeat it, or separate the values with commas."""
    return click.option(*names, multiple=True, callback=split_at_commas(str), metavar="A,B", help=help)


def switch(*names: str, help: str) -> Decorator:
    """A flag without a value. It is None when absent, so that the library's default holds."""
    return click.option(*names, is_flag=True, default=None, help=help)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def pop_executor(options: dict[str, Any]) -> dict[str, Any]:
    """Take `executor_flags` out of `options`, as the library's `executor`, `workers` and `slurm`."""
    slurm = given(
        {name.removeprefix("slurm_"): options.pop(name) for name in list(options) if name.startswith("slurm_")}
    )
    return {"executor": options.pop("executor"), "workers": options.pop("workers"), "slurm": slurm}


json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
allow_large_flag = click.option("--allow-large", is_flag=True, help="Go ahead with a download of over 100 GB.")
overwrite_flag = click.option("--overwrite", is_flag=True, help="Start anew, removing only our own files from --out.")
on_error_flag = click.option(
    "--on-error", type=click.Choice(["raise", "skip"]), help="What to do about a bad file or row.  [default: raise]"
)
eos_token_flag = click.option("--eos-token", metavar="TEXT", help="The EOS, for a tokenizer that names none.")
eos_id_flag = click.option(
    "--eos-id", type=int, metavar="ID", help="The id between documents, in files without boundaries."
)
dtype_flag = click.option("--dtype", metavar="TYPE", help="What a headerless .bin holds, such as uint16.")

name_flag = click.option(
    "--name", default="default", help="default, sample, sample-10B, sample-100B, sample-1T or demo."
)

_running = partial(click.option, cls=TopicFlag, topic="Workers and Slurm")
executor_flags = together(
    _running("--workers", type=int, help="Processes here, or in each job.  [default: every core; on Slurm, 1]"),
    _running(
        "--executor",
        type=click.Choice(["local", "slurm"]),
        default="local",
        help="Where the tasks run.  [default: local]",
    ),
    _running("--slurm-partition", metavar="NAME", help="The jobs' partition."),
    _running("--slurm-account", metavar="NAME", help="The account to charge."),
    _running("--slurm-time", metavar="TIME", help="Each job's time limit: minutes, or [D-]HH:MM:SS.  [default: 240]"),
    _running("--slurm-memory", metavar="SIZE", help="Each job's memory, such as 4G."),
    _running("--slurm-jobs", type=int, help="The most jobs at once.  [default: 64]"),
    _running("--slurm-option", "slurm_options", multiple=True, metavar="KEY=VALUE", help="Any other sbatch option."),
)
