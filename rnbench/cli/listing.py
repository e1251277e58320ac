"""The command `rnbench list`. Its docstring is its help text, and it imports what it needs only when it runs."""

from pathlib import Path

import click

from rnbench.cli import options

_KIND_ORDER = ["suite", "dataset", "protocol", "model", "augmentation", "loss", "metric"]


@click.command("list")
@options.plugin
def list_(plugins: tuple[Path, ...]) -> None:
    """List the suites, datasets, models and other components."""
    from rnbench.registry.plugins import component_rows

    page = click.HelpFormatter(width=110)
    components = component_rows(plugins)
    for kind in _KIND_ORDER:
        entries = [
            (name, summary[:1].upper() + summary[1:]) for of_kind, name, summary in components if of_kind == kind
        ]
        with page.section("Losses" if kind == "loss" else f"{kind.title()}s"):
            page.write_dl(entries)
    click.echo(page.getvalue(), nl=False)
