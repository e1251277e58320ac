"""What `inspect` and `import` print."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rnbench.data import Dataset
from rnbench.io.inspection import recorded_rows
from rnbench.io.manifest import BLANK
from rnbench.preprocessing import suitability
from rnbench.preprocessing.quality import Quality
from rnbench.reporting.console import print_table, say

_FILES_SHOWN = 3  # of those that hold the same
_RUNS_SHOWN = 60


def _known(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _known(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_known, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(table: pd.DataFrame) -> str:
    return json.dumps(_known(table.to_dict("records")), indent=2)


def print_contents(table: pd.DataFrame) -> None:
    """Print what `inspect` found in one file, without the columns that are empty."""
    if summary := table.attrs.get("summary"):
        say(summary)
    filled = [name for name in table if table[name].dropna().astype(bool).any() or name in ("start", "points")]
    shown = table.loc[:, filled]
    rows = [
        ["" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value) for value in row]
        for row in _known(shown.to_numpy(dtype=object).tolist())
    ]
    print_table(list(shown.columns), rows, text_columns=list(shown).index("points"))
    for remark in table.attrs.get("remarks", ()):
        say(remark)


def print_folder(table: pd.DataFrame, draft: str, manifest: Path | None) -> None:
    """Print what `inspect` found in a folder, then the draft or the name of the `manifest` that it was written to."""
    rows = []
    names = table["curves"].map(lambda curves: ", ".join(sorted({curve["name"] for curve in curves})))
    for _, alike in table[table["problem"] == ""].groupby(["holds", names], sort=False):
        for row in alike.head(_FILES_SHOWN).to_dict("records"):
            rows.append([row["file"], row["holds"], str(len(row["curves"]) or "")])
        if len(alike) > _FILES_SHOWN:
            rows.append([f"and {len(alike) - _FILES_SHOWN} more like them", "", ""])
    print_table(["file", "holds", "curves"], rows, text_columns=2)
    for row in table[table["problem"] != ""].to_dict("records"):
        say(f"Cannot read {row['file']}: {row['problem']}")
    if manifest:
        say(
            f"\nWrote {manifest}. Replace each {BLANK} in it, read what its comments say was left out, "
            f"then run `rnbench import {manifest}`."
        )
    else:
        say(f"\nA draft manifest to keep in that folder. --manifest FILE.yaml writes it.\n\n{draft}")


def repeatability_sentence(dataset: Dataset, quality: Quality) -> str:
    alike, known = (" under the same conditions", " and its conditions") if dataset.setting.any() else ("", "")
    if math.isnan(quality.repeatability):
        return f"No build has two runs of a target{alike}, so the repeatability is unknown."
    figures = zip(dataset.targets, np.sqrt(np.mean(quality.scatter**2, axis=1)), strict=True)
    each = ", ".join(f"{target.name} {figure:.2f}" for target, figure in figures if not math.isnan(figure))
    targets = f"targets ({each})" if len(dataset.targets) > 1 else "target"
    return (
        f"Runs of one build{alike} repeat to {quality.repeatability:.2f} dB RMS in each line of the {targets}. "
        f"No model can beat that error from knowing the build{known} alone."
    )


def recorded_sentences(dataset: Dataset) -> list[str]:
    """How each condition and factor was read, and the dates and families."""
    return [f"{row['name']} ({row['role']}): {row['values']}." for row in recorded_rows(dataset)]


def things_to_check(dataset: Dataset, quality: Quality) -> list[str]:
    """The gaps, and the findings of the import and of the checks."""
    return list(dict.fromkeys([*suitability.findings(dataset), *quality.findings["message"]]))


def _print_levels(dataset: Dataset, levels: pd.DataFrame) -> None:
    """The overall levels of the targets, or else of the first channel."""
    channels = {str(name): own for name, own in levels.groupby("channel", sort=False)}
    names = [target.name for target in dataset.targets if target.name in channels] or list(channels)[:1]
    first = channels[names[0]]
    units = " or ".join(dict.fromkeys(channels[name]["unit"].iloc[0] for name in names))
    columns: dict[tuple[str, str], Any] = {}
    for name in names:
        plain, weighted = ("unweighted", "A-weighted") if len(names) == 1 else (name, "A-weighted")
        columns[plain, name] = channels[name]["overall"]
        if channels[name]["overall_a"].notna().any():
            columns[weighted, name] = channels[name]["overall_a"]
    say(
        f"Overall level of {names[0] if len(names) == 1 else 'each target'} from {dataset.freq[0]:g} to "
        f"{dataset.freq[-1]:g} Hz, RMS, in {units}. Check a few against your acquisition software."
    )
    rows = [
        [run, build, *("missing" if math.isnan(level) else f"{level:.2f}" for level in own)]
        for run, build, *own in zip(first["run"], first["build"], *columns.values(), strict=True)
    ]
    print_table(["run", "build", *(heading for heading, _ in columns)], rows[:_RUNS_SHOWN], text_columns=2)
    say(f"and {len(rows) - _RUNS_SHOWN} more runs\n" if len(rows) > _RUNS_SHOWN else "")


def print_import(dataset: Dataset, quality: Quality, notes: list[str], out: Path, page: Path) -> None:
    if len(quality.levels):
        _print_levels(dataset, quality.levels)
    for note in [*notes, *recorded_sentences(dataset)]:
        say(note)
    if dataset.has_target:
        say(repeatability_sentence(dataset, quality))
    else:
        say("The manifest has no `target`, so this dataset is for `rnbench predict` only.")
    for message in (messages := things_to_check(dataset, quality)):
        say(f"Check: {message}")
    if not messages:
        say("The quality checks found nothing.")
    say(f"\nWrote {out}. {dataset}\nPlots and every channel's level: {page}")
