from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rnbench.cli import options
from rnbench.cli.options import COUNT, PATH, by_name, factor_in
from rnbench.cli.whatif import PASSING_FORMATS, shown
from rnbench.utils.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from rnbench.decisions.suggest import SetSearch


@click.command()
@click.argument("model", type=PATH)
@click.option("--goal", type=click.Choice(["quiet", "learn"]), default="quiet", help="Be quiet, or teach the most.")
@click.option("--build", metavar="NAME", help="The build to start from. By default, the average of the builds.")
@click.option("--band", metavar="NAME", help="The band to make quiet. By default, the overall level.")
@click.option(
    "--target", multiple=True, metavar="NAME", help="A target to make quiet. Repeatable. By default, all microphones."
)
@options.limit
@click.option("--change", type=COUNT, metavar="N", help="The most parts that may change.")
@click.option("--count", type=COUNT, default=5, show_default=True, metavar="N", help="How many builds to suggest.")
@click.option("--hold", multiple=True, metavar="PART", help="A part that must stay as it is. Repeatable.")
@click.option("--bound", "bounds", multiple=True, metavar="PART=LOW:HIGH", help='As in "strut=0.8:1.2". Repeatable.')
@click.option("--beyond", default=0.0, metavar="SHARE", help="Let parts pass the range that was built, as by 0.25.")
@options.at
@click.option("--out", type=PATH, metavar="FILE", help="Also write the table, as .csv or .parquet.")
@options.plugin
@options.force
def suggest(
    model: Path, goal: str, count: int, out: Path | None, plugins: tuple[Path, ...], force: bool, **asked: Any
) -> None:
    """Suggest what to build next: the quietest sets of parts, or those that would teach the most."""
    from rnbench.decisions.choices import Freedom
    from rnbench.decisions.suggest import NO_IMPROVEMENT, SetSearch, buildable_question
    from rnbench.io.output_rules import Outputs
    from rnbench.reporting.console import say
    from rnbench.reporting.predictions import table_file
    from rnbench.surrogate.model_file import load_model

    bounds = {
        part: _ends(part, text) for part, text in by_name("--bound", "PART=LOW:HIGH", asked.pop("bounds")).items()
    }
    asked["freedom"] = Freedom(asked.pop("hold"), bounds, asked.pop("beyond"))
    at = by_name("--at", "CONDITION=VALUE", asked.pop("at"))
    question = buildable_question(load_model(model, plugins), asked.pop("build"), at)
    search = SetSearch(question, **asked)
    best, by_changes = search.suggestions(goal, count)
    if out:
        Outputs("suggest", [model], force).write({out: table_file(best, out)})
    heading = [f"From {question.fitted.about.data}", f"Starting from {question.start_name}", question.conditions]
    weighting = search.passing.limit.describe_weighting() if search.passing else ""
    say("\n".join(line for line in [*heading, question.test_order, weighting] if line))
    if best.empty:
        say(f"\n{NO_IMPROVEMENT} To plan builds that would show more, use --goal learn.")
    else:
        aim = "pass the limit" if search.passing else f"be quietest in {search.objective}"
        title = "The builds that would teach the most" if goal == "learn" else f"Most likely to {aim}"
        _print_sets(title, best, search)
        if len(by_changes) > 1:
            _print_sets("The best for each number of changes", by_changes, search)
        _print_costs(best, search)
        say("\nEffects are in dB, with 90 % intervals. They know nothing of ride and handling: see --hold and --bound.")
    if out:
        say(f"Written: {out}")


def _ends(part: str, text: str) -> list[float]:
    if len(ends := text.split(":")) != 2:
        raise InputError(f'--bound {part}={text} is not PART=LOW:HIGH. For 20 % either way, write "PART=0.8:1.2".')
    return [factor_in("--bound", part, end) for end in ends]


def _print_sets(title: str, table: "pd.DataFrame", search: "SetSearch") -> None:
    from rnbench.reporting.console import print_table, say

    say(f"\n{title}")
    rows = []
    for place, (row, changes) in enumerate(zip(table.to_dict("records"), search.in_words(table), strict=True), 1):
        effect = shown(row["effect"], f"{row['effect']:+z.2f} ({row['low']:+z.2f} to {row['high']:+z.2f})")
        passing = []
        if search.passing:
            passing = [shown(row[name], format(row[name], spec)) for name, spec in PASSING_FORMATS.items()]
        rows.append([str(place), changes[0], effect, *passing])
        rows += [
            ["", line, "", *[""] * len(passing)] for line in (*changes[1:], row["note"] and f"({row['note']})") if line
        ]
    print_table(["", "changes", search.band, *(["passes", "margin"] if search.passing else [])], rows, 2)


def _print_costs(table: "pd.DataFrame", search: "SetSearch") -> None:
    from rnbench.decisions.suggest import band_columns
    from rnbench.reporting.console import print_table, say

    say()
    rows = [
        [name, *(shown(effect, f"{effect:+z.2f}") for effect in table[name])] for name in band_columns(search.fitted)
    ]
    print_table(["what each does to", *map(str, range(1, len(table) + 1))], rows)
