"""Prints the combinations of part changes that `rnbench suggest` recommends.

The changes apply to a start, which is one build (prototype) or the average build. An effect is the change in a band's
level in dB. A band is a named frequency range, such as boom or rumble. `search.limit_check` is None unless the user
gave a limit curve. With one, each row also has the `probability` of meeting it and the `margin`, which is the limit
minus the predicted level at the worst point, in dB.
"""

import pandas as pd

from rnbench.decisions.combination_search import NO_IMPROVEMENT, CombinationSearch, band_columns
from rnbench.reporting.answers.formatting import DECIBEL_CHANGE, MARGIN, PROBABILITY, effect_with_interval, number
from rnbench.reporting.console import print_table, print_text


def print_suggestions(search: CombinationSearch, goal: str, best: pd.DataFrame, best_by_size: pd.DataFrame) -> None:
    """Print the two tables of `search.suggestions` for a goal, and what each suggestion does to every band.

    Args:
        search: The search. Its `band` names the bands to minimise, and its `objective` adds their microphones.
        goal: "quiet" to minimise the noise, or "learn" to choose the builds that would improve the model most.
        best: A row for each combination, best first. It is empty if no change is an improvement.
        best_by_size: The best combination for each number of changed parts.
    """
    question = search.question
    # `conditions` and `test_order` are sentences on the operating conditions and on the order in which the builds were
    # tested. The first is empty if the data has no conditions.
    heading = [
        f"From {question.fitted.about.all_data}",
        f"Starting from {question.start_name}",
        question.conditions,
        question.test_order,
        search.limit_check.limit.describe_weighting() if search.limit_check else "",
    ]
    print_text("\n".join(filter(None, heading)))
    if best.empty:
        print_text(f"\n{NO_IMPROVEMENT} To plan builds that would show more, use --goal learn.")
        return
    if goal == "learn":
        title = "The builds that would teach the most"
    elif search.limit_check:
        title = "Most likely to pass the limit"
    else:
        title = f"Most likely to be quietest in {search.objective}"
    _print_combinations(title, best, search)
    if len(best_by_size) > 1:
        _print_combinations("The best for each number of changes", best_by_size, search)
    _print_effects_on_all_bands(best, search)
    print_text(
        "\nEffects are in dB, with 90 % intervals. They know nothing of ride and handling: see --hold and --bound."
    )


def _print_combinations(title: str, table: pd.DataFrame, search: CombinationSearch) -> None:
    """Print each combination's results beside its first change, with its other changes and its note below."""
    header = ["", "changes", search.band]
    if search.limit_check:
        header += ["passes", "margin"]
    rows = []
    for rank, (row, changes) in enumerate(zip(table.to_dict("records"), search.in_words(table), strict=True), 1):
        results = [effect_with_interval(row)]
        if search.limit_check:
            results += [number(row["probability"], PROBABILITY), number(row["margin"], MARGIN)]
        first_line, *further_lines = changes
        if row["note"]:
            further_lines.append(f"({row['note']})")
        rows.append([str(rank), first_line, *results])
        rows += [["", line, *[""] * len(results)] for line in further_lines]
    print_text(f"\n{title}")
    print_table(header, rows, text_columns=2)


def _print_effects_on_all_bands(table: pd.DataFrame, search: CombinationSearch) -> None:
    rows = []
    for band in band_columns(search.fitted):
        rows.append([band, *(number(effect, DECIBEL_CHANGE) for effect in table[band])])
    ranks = map(str, range(1, len(table) + 1))
    print_text()
    print_table(["what each does to", *ranks], rows)
