"""The command `rnbench check`. Its docstring is its help text, and it imports what it needs only when it runs.

A plugin is a user's Python file that registers components, such as models, losses or metrics. The checks run on each
component, and the exit status is 1 if any fails. In the help, stacking means training several copies of a network at
once (batched training).
"""

from pathlib import Path

import click

from rnbench.cli.options import PATH


@click.command()
@click.argument("file", type=PATH, metavar="FILE.py")
@click.option("--data", metavar="FILE", help="Check on this dataset. By default, on a small simulated one.")
def check(file: Path, data: str | None) -> None:
    """Test a plugin: shapes, gradients, determinism and stacking."""
    from rnbench.benchmark import conformance
    from rnbench.reporting.console import print_text

    table = conformance.check(file, data)  # one row for each check of each component
    for (kind, name), checks in table.groupby(["kind", "name"], sort=False):
        print_text(f"{kind} {name}")
        for row in checks.to_dict("records"):
            remark = f": {row['remark']}" if row["remark"] else ""
            print_text(f"  {'ok    ' if row['passed'] else 'FAILED'} {row['check']}{remark}")
    if not table["passed"].all():
        raise SystemExit(1)
