"""Prints the output of the commands `inspect` and `import`. The data quality page shares some of its sentences.

A build is one physical configuration of the vehicle, and a run is one measurement of it. A target is a channel that
models predict, usually a microphone. A manifest is the YAML file that tells `import` how to read measurement files.

An operating condition, such as the speed, belongs to a run. A design factor, such as the tyre brand, belongs to a
build. A family is a group of builds that share something, such as a donor car.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rnbench.data import Dataset
from rnbench.io.inspection import covariate_rows
from rnbench.io.manifest import BLANK
from rnbench.preprocessing import suitability
from rnbench.preprocessing.quality import Quality
from rnbench.reporting.console import print_table, print_text

# These two limits keep a large campaign's output to about a screen or two.
_MAX_SIMILAR_FILES = 3  # Of the files that have the same kind of content.
_MAX_RUNS = 60


def _non_finite_to_none(value: Any) -> Any:
    """Replace NaN and infinity by None, also within lists and dicts."""
    if isinstance(value, dict):
        return {name: _non_finite_to_none(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_non_finite_to_none(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def as_json(table: pd.DataFrame) -> str:
    """Format a table as a JSON list of rows. JSON has no NaN or infinity, so they become null."""
    return json.dumps(_non_finite_to_none(table.to_dict("records")), indent=2)


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def print_contents(table: pd.DataFrame) -> None:
    """Print the result of `inspect` for one file, without the columns that are empty."""
    # A dataset, a model or a results folder also has sentences in `attrs`. A curve is one signal or spectrum.
    if table.attrs.get("summary"):
        print_text(table.attrs["summary"])
    headers = []
    for name in table.columns:
        has_content = table[name].dropna().astype(bool).any()
        if has_content or name in ("start", "points"):  # A curve's first x value and its length may be zero.
            headers.append(name)
    values = _non_finite_to_none(table.loc[:, headers].to_numpy(dtype=object).tolist())
    rows = [[_format_cell(value) for value in row] for row in values]
    # In the tables of `inspect`, the text columns come before `points`, and the numbers from there on.
    print_table(headers, rows, text_columns=headers.index("points"))
    for remark in table.attrs.get("remarks", ()):
        print_text(remark)


def print_folder(table: pd.DataFrame, draft: str, manifest: Path | None) -> None:
    """Print the result of `inspect` for a folder, followed by its draft manifest.

    Args:
        table: A row for each `file`, with what it `holds` in words, a list of its `curves`, and the `problem` that
            kept it from being read, which is usually empty.
        draft: The text of the draft manifest.
        manifest: The file to which the draft was written, if any. It is then named instead of printed. In a draft,
            `BLANK` marks each value that the user must fill in.
    """
    is_readable = table["problem"] == ""
    curve_names = table["curves"].map(lambda curves: ", ".join(sorted({curve["name"] for curve in curves})))
    rows = []
    for _, similar_files in table[is_readable].groupby(["holds", curve_names], sort=False):
        for file in similar_files.head(_MAX_SIMILAR_FILES).to_dict("records"):
            rows.append([file["file"], file["holds"], str(len(file["curves"]) or "")])
        if len(similar_files) > _MAX_SIMILAR_FILES:
            rows.append([f"and {len(similar_files) - _MAX_SIMILAR_FILES} more like them", "", ""])
    print_table(["file", "holds", "curves"], rows, text_columns=2)
    for file in table[~is_readable].to_dict("records"):
        print_text(f"Cannot read {file['file']}: {file['problem']}")
    if manifest:
        print_text(
            f"\nWrote {manifest}. Replace each {BLANK} in it, read what its comments say was left out, "
            f"then run `rnbench import {manifest}`."
        )
    else:
        print_text(f"\nA draft manifest to keep in that folder. --manifest FILE.yaml writes it.\n\n{draft}")


def repeatability_sentence(dataset: Dataset, quality: Quality) -> str:
    """Say how much repeated runs of one build differ, which is a lower limit for a model's error."""
    # `setting` numbers each run's combination of set points from 0, so it is all zero if the conditions never vary.
    has_conditions = dataset.setting.any()
    same_conditions = " under the same conditions" if has_conditions else ""
    if math.isnan(quality.repeatability):
        return f"No build has two runs of a target{same_conditions}, so the repeatability is unknown."
    targets = "target"
    if len(dataset.targets) > 1:
        # `scatter` is the standard deviation between repeats, [targets, lines], with NaN for a target without repeats.
        rms_by_target = np.sqrt(np.mean(quality.scatter**2, axis=1))  # In dB, over the spectral lines.
        target_values = [
            f"{target.name} {rms:.2f}"
            for target, rms in zip(dataset.targets, rms_by_target, strict=True)
            if not math.isnan(rms)
        ]
        targets = f"targets ({', '.join(target_values)})"
    and_conditions = " and its conditions" if has_conditions else ""
    return (
        f"Runs of one build{same_conditions} repeat to {quality.repeatability:.2f} dB RMS in each line of the "
        f"{targets}. No model can beat that error from knowing the build{and_conditions} alone."
    )


def covariate_sentences(dataset: Dataset) -> list[str]:
    """Say which values were read for each operating condition and design factor, and for the dates and families."""
    return [f"{row['name']} ({row['role']}): {row['values']}." for row in covariate_rows(dataset)]


def data_warnings(dataset: Dataset, quality: Quality) -> list[str]:
    """Return the warnings about missing data, and those of the import and the quality checks, without duplicates."""
    return list(dict.fromkeys([*suitability.findings(dataset), *quality.findings["message"]]))


def _print_overall_levels(dataset: Dataset, levels: pd.DataFrame) -> None:
    """Print each run's overall level at the targets, or at the first channel if there is no target.

    `levels` has a row for each `run` and `channel`, with the unweighted level `overall` and the A-weighted level
    `overall_a` in dB. The latter is NaN for a channel that is not sound.
    """
    levels_by_channel = {str(name): rows for name, rows in levels.groupby("channel", sort=False)}
    names = [target.name for target in dataset.targets if target.name in levels_by_channel]
    if not names:
        names = list(levels_by_channel)[:1]

    headers = ["run", "build"]
    level_columns = []
    for name in names:
        channel_levels = levels_by_channel[name]
        headers.append("unweighted" if len(names) == 1 else name)
        level_columns.append(channel_levels["overall"])
        if channel_levels["overall_a"].notna().any():
            headers.append("A-weighted")
            level_columns.append(channel_levels["overall_a"])
    runs = levels_by_channel[names[0]]
    rows = []
    for run, build, *run_levels in zip(runs["run"], runs["build"], *level_columns, strict=True):
        cells = ["missing" if math.isnan(level) else f"{level:.2f}" for level in run_levels]
        rows.append([run, build, *cells])

    subject = names[0] if len(names) == 1 else "each target"
    units = " or ".join(dict.fromkeys(levels_by_channel[name]["unit"].iloc[0] for name in names))
    print_text(
        f"Overall level of {subject} from {dataset.freq[0]:g} to {dataset.freq[-1]:g} Hz, RMS, in {units}. "
        "Check a few against your acquisition software."
    )
    print_table(headers, rows[:_MAX_RUNS], text_columns=2)
    print_text(f"and {len(rows) - _MAX_RUNS} more runs\n" if len(rows) > _MAX_RUNS else "")


def print_import(dataset: Dataset, quality: Quality, notes: list[str], out: Path, page: Path) -> None:
    """Print the summary of an import.

    Args:
        dataset: The imported dataset.
        quality: The result of its quality checks.
        notes: The importer's remarks on how it read the files.
        out: The dataset file that was written.
        page: The data quality page that was written.
    """
    if len(quality.levels):
        _print_overall_levels(dataset, quality.levels)
    for note in [*notes, *covariate_sentences(dataset)]:
        print_text(note)
    if dataset.has_target:
        print_text(repeatability_sentence(dataset, quality))
    else:
        print_text("The manifest has no `target`, so this dataset is for `rnbench predict` only.")
    warnings = data_warnings(dataset, quality)
    for warning in warnings:
        print_text(f"Check: {warning}")
    if not warnings:
        print_text("The quality checks found nothing.")
    print_text(f"\nWrote {out}. {dataset}\nPlots and every channel's level: {page}")
