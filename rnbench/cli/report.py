"""The command `rnbench report`. Its docstring is its help text, and it imports what it needs only when it runs.

DIR is a results folder, in which `rnbench run` has stored the test errors of the models that it compared.
"""

from pathlib import Path

import click

from rnbench.cli import options
from rnbench.cli.options import PATH


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--tables", type=PATH, metavar="OUT", help="Also write each table there, as CSV, Markdown and LaTeX.")
@click.option("--figures", type=PATH, metavar="OUT", help="Also write each figure there, as PDF and SVG.")
@options.force
def report(folder: Path, tables: Path | None, figures: Path | None, force: bool) -> None:
    """Write DIR/report.html from stored results. Trains nothing."""
    from rnbench.reporting import conclusions
    from rnbench.reporting.console import print_text

    print_text(f"Report: {conclusions.report(folder, tables, figures, force=force)}")
    if tables is not None:
        print_text(f"Tables: {tables}")
    if figures is not None:
        print_text(f"Figures: {figures}")
