from itertools import groupby
from pathlib import Path

import click

from rnbench.cli import options

_KINDS = ["suite", "dataset", "protocol", "model", "augmentation", "loss", "metric"]


@click.command("list")
@options.plugin
def list_(plugins: tuple[Path, ...]) -> None:
    """List the suites, datasets, models and other components."""
    from rnbench.registry.plugins import listing

    page = click.HelpFormatter(width=110)
    rows = sorted(listing(plugins), key=lambda row: _KINDS.index(row[0]))
    for kind, group in groupby(rows, key=lambda row: row[0]):
        with page.section("Losses" if kind == "loss" else f"{kind.title()}s"):
            page.write_dl([(name, summary[:1].upper() + summary[1:]) for _, name, summary in group])
    click.echo(page.getvalue(), nl=False)
