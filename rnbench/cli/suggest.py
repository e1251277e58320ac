"""The command `rnbench suggest`. Its docstring is its help text, and it imports what it needs only when it runs.

MODEL is a file from `rnbench fit`. Starting from one build (prototype), the command searches for scale factors on the
stiffness or damping of the suspension parts. The goal `quiet` lowers the level, or meets the `--limit`. The goal
`learn` chooses the builds that would improve the model most. A target is a response channel, usually a microphone.

A band is a named frequency range, such as boom or rumble. The file of `--limit` holds a limit curve: the highest
allowed levels. `--at` selects conditions, which say how the car is driven, such as its speed. Scale factors, including
those of `--bound`, are relative to the starting build. `--beyond` extends a part's tested range at each end, by a
fraction of that range in dB.
"""

from pathlib import Path

import click

from rnbench.cli import options
from rnbench.cli.options import COUNT, PATH, parse_assignments, parse_scale_factor
from rnbench.utils.errors import InputError


@click.command()
@click.argument("model", type=PATH)
@click.option(
    "--goal",
    type=click.Choice(["quiet", "learn"]),
    default="quiet",
    help="quiet: minimise noise. learn: choose the builds that improve the model most.",
)
@click.option(
    "--build",
    metavar="NAME",
    help="The build to start from. By default, their average, or the nearest build if parts come in fixed variants.",
)
@click.option("--band", metavar="NAME", help="The band to make quiet. By default, the overall level.")
@click.option(
    "--target", multiple=True, metavar="NAME", help="A target to make quiet. Repeatable. By default, all microphones."
)
@options.limit
@click.option("--change", type=COUNT, metavar="N", help="The most parts that may change.")
@click.option("--count", type=COUNT, default=5, show_default=True, metavar="N", help="How many builds to suggest.")
@click.option("--hold", multiple=True, metavar="PART", help="A part that must stay as it is. Repeatable.")
@click.option("--bound", "bounds", multiple=True, metavar="PART=LOW:HIGH", help='As in "strut=0.8:1.2". Repeatable.')
@click.option(
    "--beyond",
    default=0.0,
    metavar="SHARE",
    help="Allow extrapolation beyond the tested range, as a fraction of that range.",
)
@options.at
@click.option("--out", type=PATH, metavar="FILE", help="Also write the table, as .csv or .parquet.")
@options.plugin
@options.force
def suggest(
    model: Path,
    goal: str,
    build: str | None,
    band: str | None,
    target: tuple[str, ...],
    limit: Path | None,
    change: int | None,
    count: int,
    hold: tuple[str, ...],
    bounds: tuple[str, ...],
    beyond: float,
    at: tuple[str, ...],
    out: Path | None,
    plugins: tuple[Path, ...],
    force: bool,
) -> None:
    """Suggest what to build next: the quietest sets of parts, or those that would teach the most."""
    from rnbench.decisions.combination_search import CombinationSearch, question_from_real_build
    from rnbench.decisions.part_options import PartConstraints
    from rnbench.io.output_rules import Outputs
    from rnbench.reporting.answers.suggest import print_suggestions
    from rnbench.reporting.console import print_text
    from rnbench.reporting.predictions import table_file
    from rnbench.surrogate.fitted_model import load_model

    typed_bounds = parse_assignments("--bound", "PART=LOW:HIGH", bounds)
    constraints = PartConstraints(
        hold, {part: _parse_bounds(part, text) for part, text in typed_bounds.items()}, beyond
    )
    conditions = parse_assignments("--at", "CONDITION=VALUE", at)
    # The question holds the model, the build to start from, and the conditions to answer for. Without `--build`,
    # the start is the average build, or the real build nearest to it if a part comes only in a few fixed variants.
    question = question_from_real_build(load_model(model, plugins), build, conditions)
    search = CombinationSearch(question, band=band, target=target, limit=limit, change=change, constraints=constraints)
    # The second table has the best combination for each number of changed parts.
    best, best_by_size = search.suggestions(goal, count)
    if out:
        Outputs("suggest", [model], force).write({out: table_file(best, out)})
    print_suggestions(search, goal, best, best_by_size)
    if out:
        print_text(f"Written: {out}")


def _parse_bounds(part: str, text: str) -> list[float]:
    """Parse LOW:HIGH, the lowest and the highest scale factor that a part may get."""
    ends = text.split(":")
    if len(ends) != 2:
        raise InputError(f'--bound {part}={text} is not PART=LOW:HIGH. For 20 % either way, write "PART=0.8:1.2".')
    return [parse_scale_factor("--bound", part, end) for end in ends]
