"""Writes a simulated campaign as a test department would hand it over, so that users can try `inspect` and `import`.

The folder gets a UFF file for each run, a build sheet that names the parts in each build, and a supplier's table of
stiffness or damper force for each part. The files use the mixed units and layouts of real ones.

UFF is the Universal File Format of acquisition systems. A build is one prototype, and a run is one measurement of it.
Each file is labelled with the text `SIMULATED`, so that it is not taken for a measurement.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
from openpyxl import Workbook

from rnbench.data import Array, Dataset
from rnbench.datasets.simulator import Campaign, CoupledCampaign, Recordings, campaign_of, simulate
from rnbench.datasets.simulator.programme import ROADS, SPEEDS
from rnbench.datasets.simulator.uff_writer import write_run, write_signals
from rnbench.datasets.simulator.vehicle import AXES, PARTS
from rnbench.io.curves import SIMULATED
from rnbench.io.output_rules import check_empty
from rnbench.utils.errors import InputError

_MAX_RUNS = 2_000  # Each run is a file.
_BUSHING_TEST_FREQUENCIES = np.array([10.0, 20, 30, 50, 75, 100, 150, 200, 250])  # Hz
_DAMPER_TEST_VELOCITIES = np.array([-0.52, -0.26, -0.13, -0.05, 0.05, 0.13, 0.26, 0.52])  # m/s
_DAMPING_BY_PART = {part.name: part.damping for part in PARTS if part.damping}  # kN s/m
_FIRST_PART_NUMBER = 101
_RUNS_PER_DRIVER = 48  # Two drivers take turns after this many runs.


def write_exports(
    folder: str | Path,
    preset: str = "einn",
    *,
    builds: int | None = None,
    runs: int | None = None,
    seed: int = 0,
    null: bool = False,
    force: bool = False,
) -> Dataset:
    """Write the measurement files of a simulated campaign.

    Args:
        folder: A new or empty folder.
        preset: The measurement set-up, as for `simulate`.
        builds: The number of builds. By default, the preset's.
        runs: The number of runs of each build under each condition. By default, the preset's.
        seed: Draws the vehicle, its builds and their runs.
        null: Whether to make the targets unrelated to the inputs.
        force: Whether to write into the folder even if it is not empty.

    Returns:
        The dataset that the files describe.

    Examples:
        >>> import os
        >>> import rnbench
        >>> dataset = rnbench.write_exports("campaign", builds=5)
        >>> sorted(os.listdir("campaign"))
        ['builds.xlsx', 'runs', 'suppliers']
    """
    folder = Path(folder)
    campaign = campaign_of(preset, seed)
    runs_per_condition = runs or campaign.default_runs
    conditions = len(SPEEDS) * len(ROADS) if preset == "campaign" else 1
    if (builds or campaign.default_builds) * runs_per_condition * conditions > _MAX_RUNS:
        raise InputError(f"Exports hold at most {_MAX_RUNS:,} runs. Ask for fewer builds or runs.")
    dataset = simulate(preset, builds=builds, runs=runs, seed=seed, null=null)
    files = run_files(dataset)
    # The design channels, which are the parts' stiffnesses, go into the suppliers' tables instead.
    sensors = [channel for channel in dataset.all_channels if not channel.is_design]
    try:
        if not force:
            check_empty(folder)
        for name in ("runs", "suppliers"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        for row, file in enumerate(files):
            if isinstance(campaign, Recordings | CoupledCampaign):
                # The dataset holds only spectra, so the same seed draws the time signals of this row again.
                build, run = divmod(row, runs_per_condition)
                write_signals(folder / file, sensors, campaign.signals(build, run, null))
            else:
                write_run(folder / file, dataset.take(np.array([row])))
        if dataset.conditions:
            _write_run_sheet(folder / "runs.csv", dataset, files)
        # `group` has the name of each run's build.
        _, first_runs = np.unique(dataset.group, return_index=True)
        _write_builds(folder, campaign, dataset.take(np.sort(first_runs)))
    except OSError as error:
        raise InputError(f"Cannot write into {folder}: {error.strerror}.") from error
    return dataset


def run_files(dataset: Dataset) -> list[str]:
    """Return each run's relative path. The run B01-rough-40-1 is in runs/B01_rough_40kmh_run1.uff."""
    files = []
    for name in dataset.sample:
        stem, run = re.sub(r"-(\d+)(?=-)", r"-\1kmh", name).rsplit("-", 1)
        files.append(f"runs/{stem.replace('-', '_')}_run{run}.uff")
    return files


def _write_run_sheet(path: Path, dataset: Dataset, files: list[str]) -> None:
    """Write each run's temperature, which its file's name lacks, and its driver, which is of no use to a model."""
    lines = [SIMULATED, "", "File,Build,Temperature [°C],Driver"]
    runs = zip(files, dataset.group, dataset.conditions["temperature [°C]"], strict=True)
    for row, (file, build, temperature) in enumerate(runs):
        driver = "AB"[row // _RUNS_PER_DRIVER % 2]
        lines.append(f"{file},{build},{temperature:g},{driver}")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8-sig")


def _write_builds(folder: Path, campaign: Campaign | CoupledCampaign, builds: Dataset) -> None:
    """Write the build sheet and the suppliers' tables, given one run of each build. No two builds share a part."""
    scales = np.array([campaign.scales(build) for build in range(len(builds))])
    # Only the preset "campaign" has design factors (its tyres), dates and families (donor cars).
    columns: dict[str, list[Any]] = builds.factors
    if columns:
        columns |= {"Date": builds.date.astype("datetime64[D]").tolist(), "Family": builds.family.tolist()}
    nominal_tables = campaign.tables(np.ones(len(campaign.parts)), _BUSHING_TEST_FREQUENCIES)
    for index, part in enumerate(campaign.parts):
        is_this_part = [channel.part == part for channel in builds.channels]
        if not any(is_this_part):  # The preset does not vary this part.
            continue
        initials = "".join(word[0] for word in part.upper().split())
        part_numbers = np.array([f"{initials}-{_FIRST_PART_NUMBER + build}" for build in range(len(builds))])
        columns[part] = part_numbers.tolist()
        # A build whose stiffness is missing from the dataset keeps its part number, but the supplier lists no values.
        has_table = ~np.isnan(builds.X[:, is_this_part, 0]).any(axis=1)
        listed_numbers = part_numbers[has_table].tolist()
        stem = folder / "suppliers" / part.replace(" ", "-")
        if part in _DAMPING_BY_PART:
            _write_damper_table(stem, _DAMPING_BY_PART[part], listed_numbers, scales[has_table, index])
        else:
            _write_bushing_table(stem, nominal_tables[index], listed_numbers, scales[has_table, index])
    rows = [list(row) for row in zip(builds.group.tolist(), *columns.values(), strict=True)]
    _write_workbook(folder / "builds.xlsx", [["Build", *columns], *rows])


def _write_damper_table(stem: Path, damping: float, part_numbers: list[str], scales: Array) -> None:
    """Write force against velocity as a workbook, with a column for each part number."""
    forces = 1e3 * damping * _DAMPER_TEST_VELOCITIES[:, None] * scales  # N, [velocities, part numbers]
    header = ["Velocity [m/s]", *(f"{number} [N]" for number in part_numbers)]
    rows = np.column_stack([_DAMPER_TEST_VELOCITIES, forces.round(2)]).tolist()
    _write_workbook(stem.with_suffix(".xlsx"), [header, *rows])


def _write_bushing_table(stem: Path, stiffness: Array, part_numbers: list[str], scales: Array) -> None:
    """Write stiffness against frequency as a European spreadsheet saves CSV, with semicolons and decimal commas."""
    nominal = stiffness / 1e3  # from N/m to N/mm, [axes, frequencies]
    lines = [SIMULATED, "", ";".join(["Part number", "Frequency [Hz]", *(f"{axis} [N/mm]" for axis in AXES)])]
    for number, scale in zip(part_numbers, scales, strict=True):
        for freq, stiffnesses in zip(_BUSHING_TEST_FREQUENCIES, scale * nominal.T, strict=True):
            cells = [f"{stiffness:.2f}".replace(".", ",") for stiffness in stiffnesses]
            lines.append(";".join([number, f"{freq:g}", *cells]))
    stem.with_suffix(".csv").write_text("\r\n".join(lines) + "\r\n", encoding="utf-8-sig", newline="")


def _write_workbook(path: Path, rows: list[list[str]]) -> None:
    """Write the rows under a title that says that they are simulated."""
    workbook = Workbook()
    for row in [[SIMULATED], [], *rows]:
        workbook.worksheets[0].append(row)
    workbook.save(path)
