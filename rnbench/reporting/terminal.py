"""Prints a benchmark's results, its ranking across datasets, and the plan of a dry run in the terminal.

A suite is a list of models to compare on one dataset, and a protocol is a rule for splitting that dataset. A suite's
leaderboard has a row for each model, best first. It is judged by one protocol, and shows the RMSE under the others.

A fit is the training of one model on one split, and a variant is a named set of a model's settings. The default
protocol, `RANKING_PROTOCOL`, tests on builds (prototypes) that were not trained on. A protocol `leaks` if it has data
leakage between training and test sets, and then gives no verdict. Skill is 1 - RMSE / the RMSE of the training mean. A
target is a channel to predict, usually a microphone. Design parameters are the inputs that are known before a build is
measured, such as the stiffness of its parts.
"""

import pandas as pd

from rnbench.benchmark.metrics import DESIGN_RMSE
from rnbench.benchmark.results.comparison_groups import comparison_groups_by_suite
from rnbench.benchmark.results.comparisons import comparisons
from rnbench.benchmark.results.leaderboard import (
    Results,
    column_prefix,
    comparisons_with_rivals,
    pivot_by_model,
    standings,
)
from rnbench.benchmark.results.pooling import design_errors
from rnbench.benchmark.results.ranking import Ranking
from rnbench.benchmark.results.tables import ENTRY_COLUMNS
from rnbench.registry import RANKING_PROTOCOL, Protocol
from rnbench.reporting.console import print_table, print_text
from rnbench.reporting.prior_verdicts import READING_NOTE, at_half_the_builds, builds_needed, entry_labels, main_effects
from rnbench.reporting.progress import format_duration
from rnbench.reporting.rank_verdicts import ranking_sentences
from rnbench.reporting.verdicts import BASELINE_MODEL, UNDERTRAINED, MetricFormat, conclusion_sentences
from rnbench.utils.names import model_label

_SIGN_BY_OUTCOME = {"better": "+", "worse": "-", "equivalent": "=", "undecided": "?"}
# These tables have a column for each model, so only the best are shown. More would not fit a terminal's width.
_MAX_MATRIX_MODELS = 20
_MAX_BREAKDOWN_MODELS = 5

# The cells of a table, by column heading.
_Columns = dict[str, list[str]]


def _print_columns(columns: _Columns) -> None:
    print_table(list(columns), zip(*columns.values(), strict=True))


def print_results(
    results: Results,
    metric: str = "rmse",
    margin: float | None = None,
    protocol: str | None = None,
    matrix: bool = False,
) -> None:
    """Print each suite's leaderboard and conclusions.

    Args:
        results: The results folder.
        metric: The metric by which the models are ranked.
        margin: The largest difference that does not matter, in the metric's unit. By default the suite's.
        protocol: The protocol to judge by. By default each suite's first without data leakage.
        matrix: Whether to print the verdict on every pair of models too.
    """
    # The standings hold each model's `mean` of `metric`, its interval, and its verdict against the suite's best model.
    all_standings = standings(results, metric, margin, protocol)
    all_pairs = comparisons(results, metric, margin, protocol)
    sentences_by_suite = conclusion_sentences(results, metric, margin, protocol)
    judging_protocols = {
        suite: comparison.protocol for suite, comparison in comparison_groups_by_suite(results, protocol).items()
    }
    # The RMSE from design parameters only is replaced by that under the chosen protocol.
    all_leaderboards = (
        results.leaderboard().drop(columns=DESIGN_RMSE).join(design_errors(results, protocol), on=ENTRY_COLUMNS)
    )

    for group_key, leaderboard in all_leaderboards.groupby(["suite", "dataset"], sort=False):
        suite, dataset = map(str, group_key)
        suite_standings = all_standings[all_standings["suite"] == suite]
        suite_pairs = all_pairs[all_pairs["suite"] == suite]
        notation = MetricFormat.of(results, dataset, metric, suite_standings["mean"])
        if len(suite_standings):
            # The standings set the order. Where both tables have a column, theirs is for `metric` and keeps its name.
            leaderboard = suite_standings.drop(columns="planned").merge(
                leaderboard, on=ENTRY_COLUMNS, suffixes=("", "_of_rmse")
            )

        # This is None if the suite did not run the chosen protocol, or has only protocols that leak.
        judging_protocol = judging_protocols.get(suite)
        labels = list(map(model_label, leaderboard["model"], leaderboard["variant"]))
        columns = {"model": labels}
        if judging_protocol:
            columns |= _metric_columns(leaderboard, metric, notation, judging_protocol)
        other_protocols = [other for other in results.protocols(suite) if other != judging_protocol]
        columns |= _context_columns(results, dataset, leaderboard, other_protocols)

        print_text(f"\n{suite} on {results.provenance.datasets[dataset].summary}")
        _print_columns(columns)
        if matrix and len(suite_pairs):
            _print_verdict_matrix(suite_standings.head(_MAX_MATRIX_MODELS), suite_pairs, notation)
        _print_breakdown(results, suite, dataset, labels)
        if suite in results.provenance.priors:
            _print_prior_effects(results, suite, dataset, judging_protocol or results.protocols(suite)[0])
        print_text("\n" + "\n".join(sentences_by_suite[suite]))

    _print_data_warnings(results)
    _print_footer(results, has_standings=len(all_standings) > 0)


def _metric_columns(leaderboard: pd.DataFrame, metric: str, notation: MetricFormat, protocol: Protocol) -> _Columns:
    """Return the columns by which the models are judged: the metric, its interval, the skill and the verdict."""
    metric_heading = f"{protocol.name} {notation.name}, {notation.unit}".removesuffix(", ")
    columns = {
        metric_heading: list(map(notation.number, leaderboard["mean"])),
        "95 % interval": list(map(notation.interval, leaderboard["ci_low"], leaderboard["ci_high"])),
    }
    if metric != "skill":  # Otherwise the first column already has the skill.
        skills = leaderboard[f"{column_prefix(protocol)}skill"]
        columns["skill"] = ["-" if pd.isna(skill) else f"{skill:+z.0%}" for skill in skills]
    columns["against leader"] = list(leaderboard["verdict"])
    return columns


def _context_columns(
    results: Results, dataset: str, leaderboard: pd.DataFrame, other_protocols: list[Protocol]
) -> _Columns:
    """Return the remaining columns: undertraining, the RMSE in other settings, and the count of finished fits."""

    def rmse_cells(column_name: str) -> list[str]:
        rmse = leaderboard[column_name]
        return list(map(MetricFormat.of(results, dataset, "rmse", rmse).number, rmse))

    columns = {}
    if leaderboard["undertrained"].any():
        columns["training"] = [UNDERTRAINED if undertrained else "" for undertrained in leaderboard["undertrained"]]
    if leaderboard[DESIGN_RMSE].notna().any():  # The RMSE from design parameters only.
        columns["not driven"] = rmse_cells(DESIGN_RMSE)
    for protocol in other_protocols:
        heading = f"{protocol.name} RMSE (leaks)" if protocol.leaks else f"{protocol.name} RMSE"
        columns[heading] = rmse_cells(f"{column_prefix(protocol)}rmse")
    fit_counts = zip(leaderboard["fits"], leaderboard["planned"], strict=True)
    columns["fits"] = [f"{finished}/{planned}" for finished, planned in fit_counts]
    return columns


def _print_verdict_matrix(ranked: pd.DataFrame, pairs: pd.DataFrame, notation: MetricFormat) -> None:
    """Print a sign for each pair of the `ranked` models, which tells how the row's compares with the column's."""
    entries = list(zip(ranked["model"], ranked["variant"], strict=True))
    rows = []
    for rank, entry in enumerate(entries, start=1):
        rivals = comparisons_with_rivals(pairs, *entry, notation.higher_is_better)
        # A model is not compared with itself, so the diagonal gets dots.
        signs = [_SIGN_BY_OUTCOME[rivals[other]["outcome"]] if other in rivals else "." for other in entries]
        rows.append([f"{rank:2} {model_label(*entry)}", "  ".join(signs)])
    column_numbers = " ".join(f"{rank:2}" for rank in range(1, len(entries) + 1))
    legend = ", ".join(f"{sign} {outcome}" for outcome, sign in _SIGN_BY_OUTCOME.items())
    print_text()
    print_table(["row against column", column_numbers], rows)
    print_text(f"{legend}. comparisons.parquet has every pair.")


def _print_breakdown(results: Results, suite: str, dataset: str, ranked_labels: list[str]) -> None:
    """Print the RMSE for each target and operating condition, for the best models and the baseline."""
    all_errors = results.errors_by()
    errors = all_errors[all_errors["suite"] == suite]
    if errors.empty:
        return
    notation = MetricFormat.of(results, dataset, "rmse", errors["rmse"])
    shown_labels = ranked_labels[:_MAX_BREAKDOWN_MODELS]
    if BASELINE_MODEL in ranked_labels[_MAX_BREAKDOWN_MODELS:]:
        shown_labels.append(BASELINE_MODEL)
    # The index has two levels, such as "speed" and 80, and there is a column for each model.
    rmse = pivot_by_model(errors).reindex(columns=shown_labels)
    rows = [[*names, *map(notation.number, values)] for names, values in zip(rmse.index, rmse.to_numpy(), strict=True)]
    print_text()
    print_table([f"{RANKING_PROTOCOL} RMSE by", "", *shown_labels], rows, text_columns=2)


def _print_prior_effects(results: Results, suite: str, dataset: str, protocol: Protocol) -> None:
    """Print each model's RMSE with and without the prior data, and the builds that the prior saves."""
    effects = main_effects(results, suite, protocol.name)
    notation = MetricFormat.of(results, dataset, "rmse", effects["rmse_without"])
    columns = {
        f"{protocol.name} RMSE{' (leaks)' * protocol.leaks}": entry_labels(effects),
        "without prior": list(map(notation.number, effects["rmse_without"])),
        "with prior": list(map(notation.number, effects["rmse_with"])),
        "change": list(map(notation.number, effects["difference"])),
        "95 % interval": list(map(notation.interval, effects["ci_low"], effects["ci_high"])),
        "verdict": list(effects["verdict"]),
    }
    all_curves = results.prior_curves()
    points = at_half_the_builds(all_curves[all_curves["suite"] == suite])
    has_curves = protocol.name == RANKING_PROTOCOL and len(points) > 0
    if has_curves:
        columns["builds needed"] = builds_needed(effects[ENTRY_COLUMNS].merge(points, how="left"))
    print_text()
    _print_columns(columns)
    if has_curves:
        builds = points["train_builds"].iloc[0]
        print_text(f"Builds needed: how many a model needs without the prior to match {builds} builds with it.")
        print_text(READING_NOTE)


def _print_data_warnings(results: Results) -> None:
    for name, dataset_info in results.provenance.datasets.items():
        if dataset_info.findings:
            bullets = "\n".join(f"- {finding}" for finding in dataset_info.findings)
            print_text(f"\nCheck the measurements of {name}:\n{bullets}")


def _print_footer(results: Results, has_standings: bool) -> None:
    """Explain the leaderboards' columns, and say where the files are."""
    print_text()
    if has_standings:
        print_text("Skill is the share of the training mean's RMSE that a model removes.")
        print_text("Verdicts allow for the number of pairs compared. Intervals do not.")
    for protocol in results.protocols():
        if protocol.name != RANKING_PROTOCOL:
            advice = f" Judge by `{RANKING_PROTOCOL}`." if protocol.leaks else ""
            print_text(f"`{protocol.name}` {protocol.summary}.{advice}")
    print_text(f"Results: {results.folder}")
    page = results.folder / "report.html"
    if page.exists():
        print_text(f"Report: {page}")


def print_ranking(ranking: Ranking) -> None:
    """Print each model's score on each dataset, its mean rank, and the conclusions of the rank test."""
    columns = {"model": [model_label(*entry) for entry in ranking.scores.index]}
    for dataset, scores in ranking.scores.items():
        columns[str(dataset)] = [f"{score:#.3g}" for score in scores]
    columns["mean rank"] = [f"{rank:.2f}" for rank in ranking.mean_ranks]
    print_text(f"Mean {ranking.metric} on unseen builds")
    _print_columns(columns)
    print_text("\n" + "\n".join(ranking_sentences(ranking)))


def print_plan(plan: pd.DataFrame) -> None:
    """Print the result of `dry_run`: the fits that a run would train, and their estimated time.

    A job is a group of fits for one worker. `plan.attrs` holds the results `folder` and the numbers of `jobs`, CPU
    `workers` and `gpus`. There are no workers if every fit is already stored.
    """
    rows = [
        [suite, data, protocol, model_label(model, variant), str(fits), str(to_train), format_duration(seconds)]
        for suite, data, protocol, model, variant, fits, to_train, seconds in plan.itertuples(index=False)
    ]
    print_table(["suite", "data", "protocol", "model", "fits", "to train", "on one core"], rows, text_columns=4)
    workers = plan.attrs["workers"]
    if not workers:
        print_text(f"\nNothing to train: {plan.attrs['folder']} holds every fit.")
        return
    print_text(
        f"\n{plan['to_train'].sum():,} fits to train in {plan.attrs['jobs']:,} jobs, into {plan.attrs['folder']}"
    )
    cores = f"{workers} cores" if workers > 1 else "1 core"
    print_text(f"About {format_duration(plan['seconds'].sum() / workers)} on {cores} of this machine.")
    if plan.attrs["gpus"]:
        print_text(f"The networks will train on {plan.attrs['gpus']} GPUs instead, whose time is not estimated.")
