"""`corpora publish`."""

import click


@click.command()
@click.argument("path")
@click.argument("repo_id")
@click.option("--private", is_flag=True, help="Make the repository private, and refuse one that is already public.")
@click.option("--dry-run", is_flag=True, help="Print the files and the card, and contact nobody.")
@click.option("--script", is_flag=True, help="PATH is a builder's name: publish a loading script, for datasets 3.x.")
def publish(path: str, repo_id: str, private: bool, dry_run: bool, script: bool) -> None:
    """Upload a build to the Hugging Face Hub, as Parquet with a card.

    Log in first, with `hf auth login` or HF_TOKEN. After an interruption, the same command uploads the rest.
    """
    from corpora.export.publish import of_build, of_builder
    from corpora.export.upload import CARD_NAME, upload

    publication = of_builder(path, repo_id) if script else of_build(path, repo_id)
    if script:
        click.echo(
            "Only datasets 3.x can load a script. For every release, publish a build, which is Parquet.", err=True
        )
    if dry_run:
        click.echo(f"Would upload to {repo_id}:")
        click.echo("".join(f"  {name}\n" for name in [*publication.files, CARD_NAME]))
        click.echo(publication.card, nl=False)
    else:
        click.echo(upload(publication, private=private))
