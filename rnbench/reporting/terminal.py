"""Results and plans in the terminal."""

import pandas as pd

from rnbench.benchmark.metrics import DESIGN_RMSE
from rnbench.benchmark.results.comparison_groups import contests
from rnbench.benchmark.results.comparisons import comparisons
from rnbench.benchmark.results.leaderboard import Results, against, by_model, prefix, standings
from rnbench.benchmark.results.pooling import design_errors
from rnbench.benchmark.results.ranking import Ranking
from rnbench.benchmark.results.tables import ENTRY
from rnbench.registry import JUDGING, Protocol
from rnbench.reporting.console import print_table, say
from rnbench.reporting.progress import duration
from rnbench.reporting.verdicts import UNDERTRAINED, Notation, answer, answer_across
from rnbench.utils.names import model_label

_SIGNS = {"better": "+", "worse": "-", "equivalent": "=", "undecided": "?"}
_LARGEST_MATRIX, _MOST_BROKEN_DOWN = 20, 5  # models


def _print_columns(columns: dict[str, list[str]]) -> None:
    print_table(list(columns), zip(*columns.values(), strict=True))


def print_results(
    results: Results,
    metric: str = "rmse",
    margin: float | None = None,
    protocol: str | None = None,
    matrix: bool = False,
) -> None:
    """What a run ends with: each suite's leaderboard and answer. With `matrix`, the verdict on every pair too."""
    means, pairs = standings(results, metric, margin, protocol), comparisons(results, metric, margin, protocol)
    answers, judging = answer(results, metric, margin, protocol), contests(results, protocol)
    leaderboard = results.leaderboard().drop(columns=DESIGN_RMSE).join(design_errors(results, protocol), on=ENTRY)
    for (suite, dataset), board in leaderboard.groupby(["suite", "dataset"], sort=False):
        own, own_pairs = means[means["suite"] == suite], pairs[pairs["suite"] == suite]
        notation = Notation.of(results, str(dataset), metric, own["mean"])
        if len(own):
            board = own.drop(columns="planned").merge(board, on=ENTRY, suffixes=("", "_of_rmse"))
        judge = judging[str(suite)].protocol if suite in judging else None
        columns = {"model": list(map(model_label, board["model"], board["variant"]))}
        columns |= _judged_columns(board, notation, judge) if judge else {}
        if judge and metric == "skill":  # The column of the metric itself already has the skill.
            del columns["skill"]
        if board["undertrained"].any():
            columns["training"] = [UNDERTRAINED if undertrained else "" for undertrained in board["undertrained"]]
        if (unbuilt := board[DESIGN_RMSE]).notna().any():
            columns["not driven"] = list(map(Notation.of(results, str(dataset), "rmse", unbuilt).number, unbuilt))
        for other in results.protocols(str(suite)):
            if other != judge:
                rmse = board[f"{prefix(other)}rmse"]
                heading = f"{other.name} RMSE (leaks)" if other.leaks else f"{other.name} RMSE"
                columns[heading] = list(map(Notation.of(results, str(dataset), "rmse", rmse).number, rmse))
        columns["fits"] = [f"{fits}/{planned}" for fits, planned in zip(board["fits"], board["planned"], strict=True)]
        say(f"\n{suite} on {results.provenance.datasets[str(dataset)].summary}")
        _print_columns(columns)
        if matrix and len(own_pairs):
            _print_matrix(own.head(_LARGEST_MATRIX), own_pairs, notation)
        _print_breakdown(results, str(suite), list(columns["model"]), str(dataset))
        say("\n" + "\n".join(answers[str(suite)]))
    for dataset, about in results.provenance.datasets.items():
        if about.findings:
            say(f"\nCheck the measurements of {dataset}:\n" + "\n".join(f"- {each}" for each in about.findings))
    say()
    if len(means):
        say("Skill is the share of the training mean's RMSE that a model removes.")
        say("Verdicts allow for the number of pairs compared. Intervals do not.")
    for other in results.protocols():
        if other.name != JUDGING:
            say(f"`{other.name}` {other.summary}." + (f" Judge by `{JUDGING}`." if other.leaks else ""))
    say(f"Results: {results.folder}")
    if (report := results.folder / "report.html").exists():
        say(f"Report: {report}")


def _print_breakdown(results: Results, suite: str, ranked: list[str], dataset: str) -> None:
    errors = results.errors_by()
    if (errors := errors[errors["suite"] == suite]).empty:
        return
    notation = Notation.of(results, dataset, "rmse", errors["rmse"])
    rmse = by_model(errors).reindex(columns=ranked)
    rmse = rmse[[label for place, label in enumerate(ranked) if place < _MOST_BROKEN_DOWN or label == "mean"]]
    rows = [[*names, *map(notation.number, own)] for names, own in zip(rmse.index, rmse.to_numpy(), strict=True)]
    say()
    print_table([f"{JUDGING} RMSE by", "", *rmse.columns], rows, text_columns=2)


def _judged_columns(board: pd.DataFrame, notation: Notation, protocol: Protocol) -> dict[str, list[str]]:
    return {
        f"{protocol.name} {notation.name}, {notation.unit}".removesuffix(", "): list(
            map(notation.number, board["mean"])
        ),
        "95 % interval": list(map(notation.span, board["ci_low"], board["ci_high"])),
        "skill": ["-" if pd.isna(skill) else f"{skill:+z.0%}" for skill in board[f"{prefix(protocol)}skill"]],
        "against leader": list(board["verdict"]),
    }


def _print_matrix(board: pd.DataFrame, pairs: pd.DataFrame, notation: Notation) -> None:
    entries, rows = list(zip(board["model"], board["variant"], strict=True)), []
    for place, entry in enumerate(entries, 1):
        rivals = against(pairs, *entry, notation.upwards)
        signs = (_SIGNS[rivals[other]["outcome"]] if other in rivals else "." for other in entries)
        rows.append([f"{place:2} {model_label(*entry)}", "  ".join(signs)])
    say()
    print_table(["row against column", " ".join(f"{place + 1:2}" for place in range(len(entries)))], rows)
    say(", ".join(f"{sign} {outcome}" for outcome, sign in _SIGNS.items()) + ". comparisons.parquet has every pair.")


def print_ranking(ranking: Ranking) -> None:
    """Each model's score on each dataset, its mean rank, and what follows from the ranks."""
    columns = {"model": [model_label(*entry) for entry in ranking.scores.index]}
    columns |= {str(name): [f"{score:#.3g}" for score in scores] for name, scores in ranking.scores.items()}
    columns["mean rank"] = [f"{rank:.2f}" for rank in ranking.mean_ranks]
    say(f"Mean {ranking.metric} on unseen builds")
    _print_columns(columns)
    say("\n" + "\n".join(answer_across(ranking)))


def print_plan(plan: pd.DataFrame) -> None:
    rows = [
        [suite, data, protocol, model_label(model, variant), str(fits), str(to_train), duration(seconds)]
        for suite, data, protocol, model, variant, fits, to_train, seconds in plan.itertuples(index=False)
    ]
    print_table(["suite", "data", "protocol", "model", "fits", "to train", "on one core"], rows, text_columns=4)
    if workers := plan.attrs["workers"]:
        say(f"\n{plan['to_train'].sum():,} fits to train in {plan.attrs['jobs']:,} jobs, into {plan.attrs['folder']}")
        cores = f"{workers} cores" if workers > 1 else "1 core"
        say(f"About {duration(plan['seconds'].sum() / workers)} on {cores} of this machine.")
        if plan.attrs["gpus"]:
            say(f"The networks will train on {plan.attrs['gpus']} GPUs instead, whose time is not estimated.")
    else:
        say(f"\nNothing to train: {plan.attrs['folder']} holds every fit.")
