"""`corpora mix`."""

from typing import Any

import click

from corpora.cli import flags
from corpora.cli.terminal import print_lines
from corpora.cli.topics import TopicCommand, flags_of
from corpora.cli.weights import has_weight, max_epochs_flag, parse_caps, parse_weights


def mix_flags() -> list[click.Option]:
    from corpora.mixing.planning import MixSettings

    return flags_of(MixSettings, "Options")


@click.command(cls=TopicCommand, more_flags=mix_flags, short_help="Shuffle builds together into one build.")
@click.argument("sources", nargs=-1, required=True, metavar="BUILD[=WEIGHT]...")
@click.option("--out", required=True, metavar="DIR", help="The new build's folder.")
@max_epochs_flag
@flags.overwrite_flag
@flags.executor_flags
def mix(sources: tuple[str, ...], out: str, max_epochs: tuple[str, ...], overwrite: bool, **options: Any) -> None:
    """Write the documents of some builds in shuffled order, with the same shares of tokens in every shard.

    Weights are shares of tokens. Without any, each document comes once. Run the same command again to resume.
    """
    from corpora.jobs.executors import make_executor
    from corpora.mixing.planning import MixPlan
    from corpora.mixing.run import write_mix

    running = flags.pop_executor(options)
    executor = make_executor(running["executor"], running["workers"], running["slurm"])
    weights = parse_weights(sources)
    builds = weights if any(map(has_weight, sources)) else list(weights)
    plan = MixPlan.create(builds, parse_caps(max_epochs, weights), options)
    print_lines(plan.table())
    manifest = write_mix(plan, out, executor, overwrite=overwrite)
    print_lines([f"{out}: {len(manifest.shards):,} {manifest.format} shard(s)", *str(manifest.counts()).split("\n")])
