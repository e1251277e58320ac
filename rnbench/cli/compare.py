"""The command `rnbench compare`. Its docstring is its help text, and it imports what it needs only when it runs.

Each DIR is a results folder of `rnbench run`, made from a suite: a file that lists the data and the models to compare.
A verdict says whether one model is better than another, or equivalent to it within the margin, or that the results
cannot tell. A protocol is a rule for splitting the builds (prototypes) into training and test sets. The usual one,
`grouped`, holds out random builds. `family` holds out groups of related builds, such as those of one donor car, and
`forward` holds out the builds that were tested later.
"""

from pathlib import Path

import click

from rnbench.cli import options
from rnbench.cli.options import PATH


@click.command()
@click.argument("folders", metavar="DIR [DIR]...", type=PATH, nargs=-1, required=True)
@click.option("--metric", default="rmse", show_default=True, metavar="NAME", help="What to judge by.")
@click.option("--margin", type=float, help="The largest difference that does not matter, in place of the suite's.")
@click.option("--protocol", metavar="NAME", help="Judge for a new `family`, or for later builds (`forward`).")
@options.force
def compare(folders: tuple[Path, ...], metric: str, margin: float | None, protocol: str | None, force: bool) -> None:
    """Give verdicts from stored results, and train nothing. Several folders are ranked across their datasets."""
    from rnbench.benchmark.results import comparisons, ranking
    from rnbench.benchmark.results.leaderboard import Results
    from rnbench.reporting import console, terminal

    if len(folders) > 1:
        if margin is not None:
            raise click.UsageError("Ranks across datasets have no margin. Give one folder, or leave out --margin.")
        if protocol is not None:
            raise click.UsageError(
                "Ranks across datasets come from `grouped`. Give one folder, or leave out --protocol."
            )
        terminal.print_ranking(ranking.rank(folders, metric))
        return
    # This is called only to check the options, and to update the folder's comparisons.parquet.
    comparisons.compare(folders[0], metric, margin, protocol=protocol, force=force)
    terminal.print_results(Results(folders[0]), metric, margin, protocol, matrix=True)
    if margin is not None:
        console.print_text(
            f"This margin is not stored. To keep it, run the suite with `margin: {{{metric}: {margin:g}}}`."
        )
