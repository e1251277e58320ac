"""Imports a campaign: reads the files that a manifest names, assembles a `Dataset`, and checks its quality.

The dataset has a row for each run. Its inputs are the measured channels, followed by the channels of the parts (such
as a mount's stiffness). Its targets are the channels to predict, usually microphones. All are levels in dB.

A campaign is a series of tests of several builds (prototype vehicles), and a run is one recording of a build. The
manifest is the YAML file that describes the campaign. A run's record holds its conditions (such as the speed), design
factors (such as the tyre brand), date and family (a group of related builds). A line is one frequency, and a channel's
key is its name without differences of case or spacing.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rnbench.data import Array, Channel, Dataset
from rnbench.data.covariates import Role, is_blank
from rnbench.data.schema import UNNAMED_TARGET
from rnbench.io import size_limits
from rnbench.io.campaign.build_sheets import open_sheet
from rnbench.io.campaign.builds import join_build_sheet
from rnbench.io.campaign.part_tables import PartLevels
from rnbench.io.campaign.runs import Measurements, Run, read_measurements
from rnbench.io.dates import read_dates
from rnbench.io.manifest import Manifest, read_manifest
from rnbench.io.problems import Problems, errors_located_at
from rnbench.io.records import DATE, FAMILY, Record, covariate_column, entries_of, name_key
from rnbench.preprocessing.imputation import check_channels_mostly_present, mask_dead_sensors
from rnbench.preprocessing.quality import Quality, check_quality
from rnbench.preprocessing.quality.signals import signal_findings
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import normalise_name


@dataclass(frozen=True)
class Imported:
    """The result of `import_campaign`.

    Attributes:
        dataset: The campaign's levels. It also carries the messages of the quality findings.
        notes: Sentences on what was extrapolated, converted or left out.
        quality: The results of the quality checks, including those of the time signals.
    """

    dataset: Dataset
    notes: list[str]
    quality: Quality


def import_campaign(manifest: str | Path) -> Imported:
    r"""Read the measurement files that a manifest names, and convert them to a dataset of levels in dB.

    Args:
        manifest: The path of the manifest, a YAML file. The paths in it start from its folder.

    Returns:
        The `dataset`, with `notes` on how it was made and the results of its `quality` checks.

    Raises:
        InputError: If the manifest or its files are faulty. The message lists every problem that was found.

    Examples:
        Import two builds, each with the spectra of a microphone and an accelerometer.

        >>> from pathlib import Path
        >>> import rnbench
        >>> header = "Frequency [Hz],Ear [Pa],Hub [m/s2]\n"
        >>> _ = Path("B1.csv").write_text(header + "20,0.02,0.1\n22,0.2,0.3\n24,0.02,0.2\n")
        >>> _ = Path("B2.csv").write_text(header + "20,0.04,0.2\n22,0.3,0.4\n24,0.03,0.1\n")
        >>> _ = Path("campaign.yaml").write_text('''
        ... frequencies: {start: 20, stop: 24, step: 2}
        ... target: Ear
        ... runs: {files: "{build}.csv", spectrum: linear, scaling: rms, weighting: none, window: none}
        ... ''')
        >>> dataset = rnbench.import_campaign("campaign.yaml").dataset
        >>> [channel.name for channel in dataset.channels]
        ['Hub']
        >>> dataset.X[0, 0].round(1)  # the hub of B1, in dB re 1 µm/s²
        array([100. , 109.5, 106. ])
    """
    path = Path(manifest)
    campaign = read_manifest(path)
    problems = Problems()
    # The matrix products for cross-spectra are too small to gain from several threads.
    with threadpool_limits(1):
        measurements = read_measurements(campaign, path.parent, problems)
    notes = list(measurements.notes)
    parts: list[PartLevels] = []
    # `problems` collects the errors of both steps, so that they are reported together.
    with problems.at():
        measurements.runs, parts = join_build_sheet(campaign, measurements.runs, path.parent, problems, notes)
    problems.raise_if_any()

    target_keys = [normalise_name(target.name) for target in campaign.target]
    input_keys = [channel_key for channel_key in measurements.channel_keys if channel_key not in target_keys]
    if not measurements.runs:
        raise InputError(" ".join([f"{path}: No run is left. Check `channels` and `exclude`.", *notes]))
    if not (input_keys or parts or campaign.covariate_labels):
        advice = "Check `channels` and `exclude`, or give `factors` or `conditions` to predict from."
        raise InputError(" ".join([f"{path}: No input channel is left. {advice}", *notes]))
    with errors_located_at(path):
        dataset = _assemble_dataset(campaign, path, measurements, parts, input_keys, target_keys, notes)
        # A spectrum that lies far below the same channel in the other runs is marked as missing.
        dataset = mask_dead_sensors(dataset)
        if target_keys:
            # Data without a target serves only for prediction, which can do without a channel that is mostly dead.
            check_channels_mostly_present(dataset)

    quality = _quality_with_signal_faults(dataset, measurements, [*target_keys, *input_keys])
    dataset = dataset.replace(findings=(*dataset.findings, *quality.findings["message"]))
    return Imported(dataset, notes, quality)


def _assemble_dataset(
    manifest: Manifest,
    path: Path,
    measurements: Measurements,
    parts: list[PartLevels],
    input_keys: list[str],
    target_keys: list[str],
    notes: list[str],
) -> Dataset:
    """Put the runs' levels, cross-spectra and records into a dataset, and add to `notes` what was left out."""
    runs = measurements.runs
    run_names = [run.name for run in runs]
    line_count = len(manifest.freq)
    channels = [measurements.channels[channel_key] for channel_key in input_keys]
    channels += _part_channels(manifest, parts, has_measured_inputs=bool(input_keys))
    cross_spectra = measurements.cross_spectra.finish(run_names, input_keys)
    notes += measurements.cross_spectra.notes

    # Without input channels, the targets are what takes the memory.
    spectra_per_run = len(channels) or len(target_keys)
    size_limits.check(len(runs) * spectra_per_run * line_count, size_limits.VALUES, "values", "Take a larger step.")
    input_levels = np.empty((len(runs), len(channels), line_count))
    for index, run in enumerate(runs):
        # `part.levels[index]` is [the part's channels, lines]. The two lists of spectra are joined, not added.
        part_spectra = [spectrum for part in parts for spectrum in part.levels[index]]
        spectra = _measured_levels(run, input_keys, line_count) + part_spectra
        input_levels[index] = np.reshape(spectra, (len(channels), line_count))
    target_levels = None
    if target_keys:
        target_levels = np.array([_measured_levels(run, target_keys, line_count) for run in runs])

    records = [run.record for run in runs]
    return Dataset(
        input_levels,
        target_levels,
        manifest.freq,
        [run.build for run in runs],
        channels=channels,
        sample=run_names,
        target=[measurements.channels[channel_key] for channel_key in target_keys] or UNNAMED_TARGET,
        cross_spectra=cross_spectra,
        **_record_arguments(manifest, records, path.parent, notes),
        # These are the names of each run's variants, such as "soft". All channels of a part have its name as `part`.
        variants={part.channels[0].part: part.variants for part in parts if part.channels},
        bands=manifest.bands,
        name=path.stem,
        simulated=manifest.simulated or measurements.simulated or any(part.simulated for part in parts),
    )


def _part_channels(manifest: Manifest, parts: list[PartLevels], has_measured_inputs: bool) -> list[Channel]:
    """Return the channels of all parts, each with its part's `at`: the measured inputs whose motion loads it."""
    # A manifest of parts alone, for builds that do not exist yet, has no inputs that `at` could name.
    loads_by_part = {entry.name: tuple(entry.at) if has_measured_inputs else () for entry in manifest.parts}
    return [replace(channel, at=loads_by_part[channel.part]) for part in parts for channel in part.channels]


def _measured_levels(run: Run, channel_keys: list[str], line_count: int) -> list[Array]:
    """Return a run's levels in dB, [lines], for each channel. They are NaN for a channel that the run lacks."""
    missing_levels = np.full(line_count, np.nan)
    spectra = [run.levels.get(channel_key) for channel_key in channel_keys]
    return [missing_levels if spectrum is None else spectrum for spectrum in spectra]


def _record_arguments(manifest: Manifest, records: list[Record], folder: Path, notes: list[str]) -> dict[str, Any]:
    """Return the runs' conditions, factors, families and dates, as keyword arguments of `Dataset`."""
    _check_covariates_exist(manifest, records, folder)
    arguments: dict[str, Any] = {
        "conditions": _covariate_columns(manifest.conditions, "condition", records),
        "factors": _covariate_columns(manifest.factors, "factor", records),
    }
    if manifest.version == 1:  # This version of the manifest has no families or dates.
        return arguments
    arguments[FAMILY] = ["" if is_blank(entry.text) else entry.text for entry in entries_of(FAMILY, records)]
    if manifest.dates == "ignore":
        return arguments
    try:
        arguments[DATE] = read_dates([entry.text for entry in entries_of(DATE, records)], manifest.dates)
    except InputError as error:
        # A manifest that states its version, or uses keys of version 2, was written knowing that dates are read.
        if manifest.needs_version_2 or "version" in manifest.model_fields_set:
            raise
        # The manifest may have been written for version 1, so faulty dates must not stop the import.
        notes.append(f"The dates were left out. {error}")
    return arguments


def _check_covariates_exist(manifest: Manifest, records: list[Record], folder: Path) -> None:
    """Refuse a condition or factor that no run has in its record."""
    for name in manifest.covariate_labels:
        if any(name_key(name) in record for record in records):
            continue
        headings: set[str] = set()
        for entry in manifest.sheets:
            headings.update(heading for heading in open_sheet(entry, folder).header if heading)
        cause = unknown_name_message("column", name, headings) if headings else f"Nothing gives {name!r}."
        raise InputError(f"{cause} A condition or factor is a column of a sheet, or a {{field}} in `files`.")


def _covariate_columns(names: list[str], role: Role, records: list[Record]) -> dict[str, list[str]]:
    """Return the values in each run of some conditions or factors, by their names with their units."""
    return dict(covariate_column(name, role, entries_of(name, records)) for name in names)


def _quality_with_signal_faults(dataset: Dataset, measurements: Measurements, channel_keys: list[str]) -> Quality:
    """Check a dataset's quality. Faults of its time signals that levels cannot show, such as clipping, come first."""
    faults = []
    for run in measurements.runs:
        for channel_key in channel_keys:
            for fault in run.faults.get(channel_key, ()):
                faults.append((run.name, measurements.channels[channel_key].name, fault))
    quality = check_quality(dataset)
    findings = [*signal_findings(faults), *quality.findings.itertuples(index=False)]
    return replace(quality, findings=pd.DataFrame(findings, columns=quality.findings.columns))
