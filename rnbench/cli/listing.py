"""The command `rnbench list`. Its docstring is its help text, and it imports what it needs only when it runs.

A component is anything that a user can choose by name, whether it is built in or registered by a plugin (a user's
Python file). A suite lists the data and the models to compare, and a protocol is a rule for train/test splits.
"""

from pathlib import Path

import click

from rnbench.cli import options

# The order in which the sections are printed.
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
            page.write_dl(entries)  # a definition list: names beside their summaries
    click.echo(page.getvalue(), nl=False)
