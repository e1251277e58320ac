"""A simulated campaign as a test department would hand it over: UFF runs, sheets and suppliers' tables."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyuff
from openpyxl import Workbook

from rnbench.data import Array, Channel, Dataset
from rnbench.data.spectra import a_weighting
from rnbench.data.unit_labels import GRAVITY, REFERENCES
from rnbench.datasets.simulator import Campaign, Recordings, campaign_of, simulate, suspension
from rnbench.datasets.simulator.programme import ROADS, SPEEDS
from rnbench.datasets.simulator.recordings import RATE
from rnbench.datasets.simulator.vehicle import AXES, PARTS
from rnbench.io.curves import SIMULATED
from rnbench.io.output_rules import check_empty
from rnbench.utils.errors import InputError

MAX_RUNS = 2_000
_UNQUALIFIED = {name: value or 0 for name, value in pyuff.prepare_1858(return_full_dict=True).items()}
_UNQUALIFIED |= dict.fromkeys(("response_direction", "reference_direction"), "NONE")
_TESTED_AT = np.array([10.0, 20, 30, 50, 75, 100, 150, 200, 250])  # Hz
_VELOCITIES = np.array([-0.52, -0.26, -0.13, -0.05, 0.05, 0.13, 0.26, 0.52])  # m/s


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
    """Write the files of a `simulate`d campaign, and return the dataset that they stand for.

    The `folder` must be new or empty, unless `force` is given.
    """
    folder, campaign = Path(folder), campaign_of(preset, seed)
    conditions = len(SPEEDS) * len(ROADS) if preset == "campaign" else 1
    if (builds or campaign.preset.builds) * (runs or campaign.preset.runs) * conditions > MAX_RUNS:
        raise InputError(f"Exports hold at most {MAX_RUNS:,} runs. Ask for fewer builds or runs.")
    dataset = simulate(preset, builds=builds, runs=runs, seed=seed, null=null)
    files = run_files(dataset)
    try:
        if not force:
            check_empty(folder)
        for name in ("runs", "suppliers"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        for row, file in enumerate(files):
            if isinstance(campaign, Recordings):
                signals = campaign.signals(*divmod(row, runs or campaign.preset.runs), null)
                _write_signals(folder / file, [each for each in dataset.described if not each.is_design], signals)
            else:
                write_run(folder / file, dataset.take(np.array([row])))
        if dataset.conditions:
            _write_run_sheet(folder / "runs.csv", dataset, files)
        _write_builds(folder, campaign, dataset.take(np.sort(np.unique(dataset.group, return_index=True)[1])))
    except OSError as error:
        raise InputError(f"Cannot write into {folder}: {error.strerror}.") from error
    return dataset


def run_files(dataset: Dataset) -> list[str]:
    """Each run's file: B01-rough-40-1 is in runs/B01_rough_40kmh_run1.uff."""
    stems = [re.sub(r"-(\d+)(?=-)", r"-\1kmh", name).rsplit("-", 1) for name in dataset.sample]
    return [f"runs/{stem.replace('-', '_')}_run{run}.uff" for stem, run in stems]


def write_run(path: Path, run: Dataset) -> None:
    """Peak amplitudes with Hann amplitude correction: accelerations in g, and the microphones A-weighted.

    A missing accelerometer is absent, and a missing microphone has recorded zeros.
    """
    microphones = zip(run.targets, run.Y[0] + a_weighting(run.freq), strict=True)
    inputs = zip(run.channels, run.X[0], strict=True)
    sets = []
    for channel, levels in [*microphones, *((c, own) for c, own in inputs if not c.is_design and not np.isnan(own[0]))]:
        is_microphone = channel.quantity == "pressure"
        rms = np.nan_to_num(REFERENCES[channel.quantity][0] * 10 ** (levels / 20) / (1 if is_microphone else GRAVITY))
        qualifiers = {"weighting_type": int(is_microphone), "window_type": 1, "amplitude_units": 2}
        node = (*run.targets, *run.channels).index(channel) + 1
        sets += [_UNQUALIFIED | qualifiers, _function(channel, node, "Hz", run.freq, rms * np.sqrt(2 * 1.5))]
    pyuff.UFF(str(path)).write_sets(sets, mode="overwrite")


def _write_signals(path: Path, channels: list[Channel], signals: Array) -> None:
    """`signals[channels, samples]` in SI units, as binary sets. Accelerations are written in g."""
    times, sets = np.arange(signals.shape[1]) / RATE, []
    for node, (channel, values) in enumerate(zip(channels, signals, strict=True), start=1):
        own = values if channel.quantity == "pressure" else values / GRAVITY
        sets.append(_function(channel, node, "s", times, own) | {"binary": 1})
    # The library spoils binary sets in a file that it opened to overwrite.
    path.write_bytes(b"")
    pyuff.UFF(str(path)).write_sets(sets, mode="add")


def _function(channel: Channel, node: int, x_unit: str, x: Array, values: Array) -> dict[str, Any]:
    """A set 58: a spectrum along "Hz", or a signal along "s"."""
    is_microphone = channel.quantity == "pressure"
    fields: dict[str, Any] = pyuff.prepare_58(
        id1=channel.name,
        id2=SIMULATED,
        id3="NONE",
        func_type=2 if x_unit == "Hz" else 1,
        rsp_ent_name="NONE",
        rsp_node=node,
        rsp_dir=0,
        ref_node=0,
        ref_dir=0,
        abscissa_spacing=1,
        abscissa_spec_data_type=18 if x_unit == "Hz" else 17,
        abscissa_axis_units_lab=x_unit,
        ordinate_spec_data_type=15 if is_microphone else 12,
        ordinate_axis_units_lab="Pa" if is_microphone else "g",
        orddenom_spec_data_type=0,
        x=x,
        data=values,
    )
    return fields


def _write_run_sheet(path: Path, dataset: Dataset, files: list[str]) -> None:
    """What the files' names do not say, and a column that is of no use to a model."""
    rows = zip(files, dataset.group, dataset.conditions["temperature [°C]"], strict=True)
    lines = [
        f"{file},{build},{temperature:g},{'AB'[row // 48 % 2]}" for row, (file, build, temperature) in enumerate(rows)
    ]
    path.write_text("\n".join([SIMULATED, "", "File,Build,Temperature [°C],Driver", *lines, ""]), encoding="utf-8-sig")


def _write_builds(folder: Path, campaign: Campaign, builds: Dataset) -> None:
    """The sheet and the tables of these `builds`, one row each. Each has part numbers of its own."""
    scales = np.array([campaign.scales(build) for build in range(len(builds))])
    nominal = np.abs(suspension.part_stiffness(np.ones(len(PARTS)), _TESTED_AT)) / 1e3
    columns: dict[str, list[Any]] = builds.factors
    if columns:
        columns |= {"Date": builds.date.astype("datetime64[D]").tolist(), "Family": builds.family.tolist()}
    for index in campaign.preset.parts:
        part = PARTS[index]
        initials = "".join(word[0] for word in part.name.upper().split())
        columns[part.name] = [f"{initials}-{101 + build}" for build in range(len(builds))]
        tabled = ~np.isnan(builds.X[:, [channel.part == part.name for channel in builds.channels], 0]).any(axis=1)
        numbers, factors = np.array(columns[part.name])[tabled].tolist(), scales[tabled, index]
        path = folder / "suppliers" / part.name.replace(" ", "-")
        if part.damping:
            forces = 1e3 * part.damping * _VELOCITIES[:, None] * factors
            rows = np.column_stack([_VELOCITIES, forces.round(2)]).tolist()
            _write_workbook(path.with_suffix(".xlsx"), [["Velocity [m/s]", *(f"{n} [N]" for n in numbers)], *rows])
        else:
            _write_bushings(path.with_suffix(".csv"), numbers, factors[:, None, None] * nominal[index])
    rows = [list(row) for row in zip(builds.group.tolist(), *columns.values(), strict=True)]
    _write_workbook(folder / "builds.xlsx", [["Build", *columns], *rows])


def _write_bushings(path: Path, numbers: list[str], stiffness: Array) -> None:
    """As a European spreadsheet saves it, with semicolons and decimal commas."""
    lines = [SIMULATED, "", ";".join(["Part number", "Frequency [Hz]", *(f"{axis} [N/mm]" for axis in AXES)])]
    for number, table in zip(numbers, stiffness, strict=True):
        for freq, values in zip(_TESTED_AT, table.T, strict=True):
            lines.append(";".join([number, f"{freq:g}", *(f"{value:.2f}".replace(".", ",") for value in values)]))
    path.write_text("\r\n".join(lines) + "\r\n", encoding="utf-8-sig", newline="")


def _write_workbook(path: Path, rows: list[list[str]]) -> None:
    book = Workbook()
    for row in [[SIMULATED], [], *rows]:
        book.worksheets[0].append(row)
    book.save(path)
