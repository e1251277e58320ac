"""Follows a manifest to a dataset."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rnbench.data import Dataset
from rnbench.data.covariates import Role, is_blank
from rnbench.data.schema import UNNAMED_TARGET
from rnbench.io import size_limits
from rnbench.io.campaign.build_sheets import open_sheet
from rnbench.io.campaign.part_tables import PartLevels, part_levels
from rnbench.io.campaign.runs import Measurements, Run
from rnbench.io.dates import read_dates
from rnbench.io.manifest import Manifest, read_manifest
from rnbench.io.problems import Problems, placed
from rnbench.io.records import DATE, FAMILY, covariate_column, entries_of, joined, name_key
from rnbench.preprocessing.imputation import check_mostly_there, without_dead
from rnbench.preprocessing.quality import Quality, check_quality
from rnbench.preprocessing.quality.signals import signal_findings
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import key, listed


@dataclass(frozen=True)
class Imported:
    """A campaign's dataset, with what its user should know of how it was made."""

    dataset: Dataset  # it carries the sentences of the quality's findings
    notes: list[str]  # what was extrapolated, reduced or left out
    quality: Quality


def import_campaign(manifest: str | Path) -> Imported:
    """Read the files that a manifest names. An `InputError` lists every problem found."""
    path, problems = Path(manifest), Problems()
    described = read_manifest(path)
    with threadpool_limits(1):  # the products of cross-spectra are too small to share out
        measured = Measurements(described, path.parent, problems)
    runs, notes, parts = measured.runs, list(measured.notes), list[PartLevels]()
    with problems.at():
        runs, parts = _join_builds(described, runs, path.parent, problems, notes)
    problems.raise_any()

    targets = [key(target.name) for target in described.target]
    inputs = [name for name in measured.order if name not in targets]
    if not runs or not (inputs or parts):
        lacking = "input channel" if runs else "run"
        raise InputError(" ".join([f"{path}: No {lacking} is left. Check `channels` and `exclude`.", *notes]))
    channels = [measured.channels[name] for name in inputs]
    # A manifest of parts alone, for variants not yet built, has no channels for their `at` to name.
    at = {part.name: tuple(part.at) if inputs else () for part in described.parts}
    channels += [replace(each, at=at[each.part]) for part in parts for each in part.channels]
    cross = measured.phases.gathered([run.name for run in runs], inputs)
    notes += measured.phases.notes
    with placed(path):
        size_limits.check(
            len(runs) * len(channels) * len(described.freq), size_limits.VALUES, "values", "Take a larger step."
        )
        X, absent = np.empty((len(runs), len(channels), len(described.freq))), np.full(len(described.freq), np.nan)
        for row, run in enumerate(runs):
            X[row] = [
                *(run.levels.get(name, absent) for name in inputs),
                *(own for p in parts for own in p.levels[row]),
            ]
        dataset = Dataset(
            X,
            np.array([[run.levels.get(name, absent) for name in targets] for run in runs]) if targets else None,
            described.freq,
            [run.build for run in runs],
            channels=channels,
            sample=[run.name for run in runs],
            target=[measured.channels[name] for name in targets] or UNNAMED_TARGET,
            cross_spectra=cross,
            **_recorded(described, runs, path.parent, notes),
            bands=described.bands,
            name=path.stem,
            simulated=described.simulated or measured.simulated or any(part.simulated for part in parts),
        )
        dataset = without_dead(dataset)
        if targets:
            check_mostly_there(dataset)
    faults = [
        (run.name, measured.channels[name].name, fault)
        for run in runs
        for name in (*targets, *inputs)
        for fault in run.faults.get(name, ())
    ]
    quality = check_quality(dataset)
    findings = [*signal_findings(faults), *quality.findings.itertuples(index=False)]
    quality = replace(quality, findings=pd.DataFrame(findings, columns=quality.findings.columns))
    return Imported(dataset.replace(findings=(*dataset.findings, *quality.findings["message"])), notes, quality)


def _recorded(manifest: Manifest, runs: list[Run], folder: Path, notes: list[str]) -> dict[str, Any]:
    """The runs' conditions, factors, dates and families, as arguments of a dataset."""
    records = [run.record for run in runs]
    for label in manifest.recorded:
        if not any(name_key(label) in record for record in records):
            headings = {typed for entry in manifest.sheets for typed in open_sheet(entry, folder).header if typed}
            cause = unknown("column", label, headings) if headings else f"Nothing gives {label!r}."
            raise InputError(f"{cause} A condition or factor is a column of a sheet, or a {{field}} in `files`.")
    labels: dict[Role, list[str]] = {"condition": manifest.conditions, "factor": manifest.factors}
    fields: dict[str, Any] = {
        f"{role}s": dict(covariate_column(label, role, entries_of(label, records)) for label in own)
        for role, own in labels.items()
    }
    if manifest.version > 1:
        fields[FAMILY] = ["" if is_blank(entry.text) else entry.text for entry in entries_of(FAMILY, records)]
        try:
            dates = [entry.text for entry in entries_of(DATE, records)]
            fields[DATE] = None if manifest.dates == "ignore" else read_dates(dates, manifest.dates)
        except InputError as error:
            if manifest.needs_version_2 or "version" in manifest.model_fields_set:
                raise
            # Nothing shows that the manifest is of a version that reads dates, so they must not stop it.
            notes.append(f"The dates were left out. {error}")
    return fields


def _join_builds(
    manifest: Manifest, runs: list[Run], folder: Path, problems: Problems, notes: list[str]
) -> tuple[list[Run], list[PartLevels]]:
    """The runs with what the build sheet says of them, and each part's levels for them.

    Without measurements, each build in the sheet is a run.
    """
    if not (entry := manifest.build_sheet):
        return runs, []
    sheet = open_sheet(entry, folder)
    rows, excluded = sheet.by_build(), set(map(key, manifest.exclude))
    others = [sheet.build(row) for name, row in rows.items() if name not in excluded]
    if not manifest.runs:
        runs = [Run(build, build, sheet.path) for build in others]
    driven = {key(run.build): run.build for run in runs}
    if absent := [build for name, build in driven.items() if name not in rows]:
        problems.add(
            sheet.path,
            f"It lacks build {listed(absent)}, and has {listed(others) or 'none'}. Add each, or `exclude` it.",
        )
    if idle := [build for build in others if key(build) not in driven]:
        notes.append(f"These builds have no runs and were left out: {listed(idle)}.")

    conditions = set(map(name_key, manifest.conditions))
    known = [run for run in runs if key(run.build) in rows]
    builds = [rows[key(run.build)] for run in known]
    with problems.at():
        for run, record in zip(known, sheet.records(manifest.recorded, builds), strict=True):
            with problems.at(f"{sheet.path}, run {run.name}"):
                # A condition in the build sheet is only what was planned, so the run's own comes first.
                own = {name: entry for name, entry in run.record.items() if name in conditions and entry.text}
                run.record = joined(run.record, record | own)
    parts, told = [], defaultdict(list)
    for part in manifest.parts:
        with problems.at():
            parts.append(part_levels(part, sheet, builds, manifest.freq, folder, problems))
            parts[-1].simulated |= sheet.simulated
            notes += parts[-1].gaps
            for note in parts[-1].notes:
                told[note].append(part.name)
    notes += [f"{note}: {', '.join(names)}." for note, names in told.items()]
    return runs, parts
