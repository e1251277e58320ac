from itertools import groupby
from pathlib import Path

import click

from rnbench.catalogue import listing
from rnbench.cli import options

_HEADINGS = {
    "suite": "Suites",
    "dataset": "Datasets",
    "model": "Models",
    "augmentation": "Augmentations",
    "loss": "Losses",
    "metric": "Metrics",
}


@click.command("list")
@options.plugin
def list_(plugins: tuple[Path, ...]) -> None:
    """List the suites, datasets, models and other components."""
    page = click.HelpFormatter(width=110)
    rows = sorted(listing(plugins), key=lambda row: list(_HEADINGS).index(row[0]))
    for kind, group in groupby(rows, key=lambda row: row[0]):
        with page.section(_HEADINGS[kind]):
            page.write_dl([row[1:] for row in group])
    click.echo(page.getvalue(), nl=False)
