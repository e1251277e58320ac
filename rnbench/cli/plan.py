"""The command `rnbench plan`. Its docstring is its help text, and it imports what it needs only when it runs.

PARTS is a CSV or Excel file that lists what may change between the builds (prototypes). The command writes a build
sheet, which says what goes into each build and which `rnbench import` reads.
"""

from pathlib import Path

import click

from rnbench.cli import options
from rnbench.cli.options import PATH


@click.command()
@click.argument("parts", type=PATH)
@click.option("--builds", type=int, required=True, metavar="N", help="The number of builds (prototypes).")
@click.option(
    "--prior",
    multiple=True,
    metavar="DATA",
    help="A dataset or manifest of an earlier vehicle or of CAE results, to show which parts matter. Repeatable.",
)
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The build sheet to write, as .csv or .xlsx.")
@options.force
def plan(parts: Path, builds: int, prior: tuple[str, ...], out: Path, force: bool) -> None:
    """Plan the builds of a campaign before anything is measured.

    PARTS is a CSV or Excel file with the columns Part, Low, High and Unit. A part or design factor that comes in fixed
    variants lists those under Variants instead, as in "soft; hard" or "soft=300; hard=600".
    """
    from rnbench.decisions import plan as planning
    from rnbench.io.output_rules import Outputs
    from rnbench.reporting.answers.plan import check_sheet_name, print_plan, sheet_file

    check_sheet_name(out)
    result = planning.plan(parts, builds, prior=prior)
    Outputs("plan", [parts], force).write({out: sheet_file(result.sheet, out)})
    print_plan(result, out)
