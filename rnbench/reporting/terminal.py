"""Tables and messages for the terminal."""

import math
import re
from collections.abc import Iterable, Sequence

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from rnbench.reporting.progress import duration
from rnbench.results.tables import Results
from rnbench.results.tables import model_label as model_label

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def _plain(text: str) -> str:
    """Names from users' files must not act as escape sequences."""
    return _CONTROL.sub("?", text)


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def say(text: str = "") -> None:
    _console().print(_plain(text), soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left, and the rest, which hold numbers, right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(_plain(header), justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_plain, row))
    _console().print(table)


def _figure(value: float, spread: float, decimals: int) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.{decimals}f}" + ("" if math.isnan(spread) else f" ± {spread:.{decimals}f}")


def print_leaderboard(results: Results) -> None:
    notes = {suite["name"]: suite["note"] for suite in results.provenance["suites"]}
    for (suite, dataset), board in results.leaderboard().groupby(["suite", "dataset"], sort=False):
        about = results.provenance["datasets"][dataset]
        unit = "dB" if about["target"]["unit"].lower().startswith("db") else about["target"]["unit"]
        typical = board[["rmse", "paper_rmse"]].median().max()
        decimals = max(2, 2 - math.floor(math.log10(typical)) - 1) if typical > 0 else 2
        rows = board.to_dict("records")
        columns = {"model": [model_label(row["model"], row["variant"]) for row in rows]}
        protocols = set(results.plan.loc[results.plan["suite"] == suite, "protocol"])
        if "grouped" in protocols:
            columns[f"grouped RMSE, {unit}"] = [_figure(row["rmse"], row["spread"], decimals) for row in rows]
            columns["skill"] = ["-" if math.isnan(row["skill"]) else f"{row['skill']:+z.0%}" for row in rows]
        if "paper" in protocols:
            columns["paper RMSE (leaks)"] = [_figure(row["paper_rmse"], row["paper_spread"], decimals) for row in rows]
        columns["fits"] = [f"{row['fits']}/{row['planned']}" for row in rows]
        say(f"\n{suite} on {about['summary']}")
        print_table(list(columns), zip(*columns.values(), strict=True))
        if notes[suite]:
            say(notes[suite])
    say("\n± is the spread between splits. Skill is the share of the training mean's error that a model removes.")
    if (results.plan["protocol"] == "paper").any():
        say("`paper` augments before it splits, so it tests on blends of training builds. Judge by `grouped`.")


def print_failures(results: Results) -> None:
    for row in (
        results.failures.groupby(["model", "variant", "status"], as_index=False)
        .agg(count=("fit_id", "size"))
        .to_dict("records")
    ):
        say(f"{model_label(row['model'], row['variant'])}: {row['count']} failed, {row['status']}")


def print_results(results: Results) -> None:
    """What a run ends with."""
    print_leaderboard(results)
    print_failures(results)
    say(f"Results: {results.folder}")


def print_plan(plan: pd.DataFrame) -> None:
    rows = [
        [
            row["suite"],
            row["dataset"],
            row["protocol"],
            model_label(row["model"], row["variant"]),
            str(row["fits"]),
            str(row["to_train"]),
            duration(row["seconds"]),
        ]
        for row in plan.to_dict("records")
    ]
    print_table(["suite", "data", "protocol", "model", "fits", "to train", "on one core"], rows, text_columns=4)
    if workers := plan.attrs["workers"]:
        say(
            f"\n{plan['to_train'].sum():,} fits to train in {plan.attrs['jobs']:,} jobs: about "
            f"{duration(plan['seconds'].sum() / workers)} on {workers} CPU workers, into {plan.attrs['folder']}"
        )
    else:
        say(f"\nNothing to train: {plan.attrs['folder']} holds every fit.")
