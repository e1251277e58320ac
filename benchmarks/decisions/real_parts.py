"""Measure `whatif --part` with suppliers' tables, and the verdict of `predict`, against the coupled car's truth.

    python -m benchmarks.decisions.real_parts [tables] [verdicts]

Each study fits `auto` on 8 and on 16 random builds of a simulated vehicle. In all of those builds, a part's table has
the same shape against frequency and the same ratio between its axes. A build is one prototype, a part's table is its
stiffness against frequency, and a line is one frequency. A design, or `scales`, is one scale factor for each part.

A study is a function that yields rows for one vehicle. Rows are grouped by their columns that are not floats.
"""

import copy
import logging
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import pandas as pd

import rnbench
from benchmarks.decisions.unbuilt import FIRST_BUILD, Experiment, Row
from rnbench.data import Array
from rnbench.datasets.simulator.coupled.structure import Structure
from rnbench.datasets.simulator.coupled.vehicle import _SPRINGS
from rnbench.datasets.simulator.vehicle import AXES
from rnbench.decisions.whatif import CANNOT_TELL
from rnbench.simulator import CoupledCampaign
from rnbench.surrogate.build_check import BuildCheck

# A change of one part's stiffness in dB, [axes, lines], as a function of the frequencies in Hz.
Change = Callable[[Array], Array]
BUILD_COUNTS = (8, 16)  # that the models are fitted on
NEW_BUILD_COUNTS = (1, 3, 10)  # that one verdict is given on
MIDDLE_HZ = 135  # the geometric mean of the lines, about which a slope turns
PEAK_WIDTH = 0.2  # the standard deviation of a peak, in the natural logarithm of frequency
OFFSET_DB = 3.0  # the error of a microphone with a wrong calibration


@dataclass(frozen=True)
class ChangedStructure:
    """A structure in which one part's springs have another stiffness at each frequency. Their loss angle is kept."""

    structure: Structure
    part: int
    change: Change

    def receptance(self, springs: Array, frequency_factor: Array, forces: Array, freq: Array) -> Array:
        """Solve each frequency with its own springs. The arguments are those of `Structure.receptance`."""
        is_of_part = np.array([joint == self.part for joint, _, _ in _SPRINGS])
        factors = np.where(is_of_part[:, None], 10 ** (self.change(freq).T[:, None] / 20), 1)  # [lines, springs, axes]
        solutions = [
            self.structure.receptance(springs * factors[line], frequency_factor[[line]], forces, freq[[line]])
            for line in range(len(freq))
        ]
        return np.concatenate(solutions)


def true_spectrum(campaign: CoupledCampaign, scales: Array, part: int, change: Change) -> Array:
    """Return the true spectrum in dB of a design after a change to one part."""
    changed = copy.copy(campaign)
    changed.vehicle = copy.copy(campaign.vehicle)
    # The vehicle is frozen, so its structure can be replaced only through its dict.
    vars(changed.vehicle)["structure"] = ChangedStructure(campaign.vehicle.structure, part, change)
    return changed.truth(scales)


def random_changes(rng: np.random.Generator) -> dict[str, Change]:
    """Draw one change of each kind. A slope and a ratio of the axes hardly change the part's mean level."""
    all_axes = np.ones((len(AXES), 1))
    level = rng.uniform(-3, 3) * all_axes
    slope = rng.choice([-1, 1]) * rng.uniform(1.5, 3) * all_axes  # dB for a factor of e in frequency
    ratio = rng.normal(0, 3, (len(AXES), 1))
    ratio -= ratio.mean()
    peak_height = rng.uniform(3, 6) * all_axes
    peak_freq = rng.uniform(40, 200)
    return {
        "level": lambda freq: level + 0 * freq,
        "slope": lambda freq: slope * np.log(freq / MIDDLE_HZ),
        "peak": lambda freq: peak_height * np.exp(-((np.log(freq / peak_freq) / PEAK_WIDTH) ** 2) / 2),
        "axes": lambda freq: ratio + 0 * freq,
        "level, slope and axes": lambda freq: level + ratio + slope * np.log(freq / MIDDLE_HZ),
    }


def write_table(path: Path, freq: Array, stiffness: Array) -> None:
    """Write a supplier's table, given the stiffness in N/m, [axes, lines]."""
    columns = {f"{axis} [N/mm]": values / 1e3 for axis, values in zip(AXES, stiffness, strict=True)}
    pd.DataFrame({"Frequency [Hz]": freq, **columns}).to_csv(path, index=False)


def tables(experiment: Experiment) -> Iterator[Row]:
    """Effects of a new table for one part, in dB, beside those of scaling the part to the table's mean level."""
    campaign = experiment.workshop.simulator
    freq = campaign.freq
    start = experiment.first_designs(1)[0]
    models = {count: experiment.fit(experiment.first_designs(count)) for count in BUILD_COUNTS}
    band_levels = models[BUILD_COUNTS[0]].schema.levels
    true_start = campaign.truth(start)
    rng = np.random.default_rng(experiment.seed)
    path = experiment.cache / f"table-{experiment.seed}.csv"
    for part, name in enumerate(campaign.parts):
        if part in experiment.workshop.idle_parts:  # It carries no load, so any table has no effect.
            continue
        for kind, change in random_changes(rng).items():
            before, after = band_levels(np.array([true_start, true_spectrum(campaign, start, part, change)]))
            truth = after - before
            write_table(path, freq, campaign.tables(start, freq)[part] * 10 ** (change(freq) / 20))
            for count, model in models.items():
                try:
                    answers = rnbench.whatif(model, part={name: path}, build=FIRST_BUILD)
                except rnbench.InputError:  # The table is too far outside the tested range.
                    yield {"table": kind, "builds": count, "answered": 0.0}
                    continue
                scaled = rnbench.whatif(model, {name: 10 ** (change(freq).mean() / 20)}, build=FIRST_BUILD)
                yield {"table": kind, "builds": count, **_scores(answers, scaled, truth)}


def _scores(answers: pd.DataFrame, scaled: pd.DataFrame, truth: Array) -> Row:
    """Score the answers of `--part`, and those of `--scale` to the same mean level, against true effects, [bands].

    The "rms" entries hold mean squares, of which `main` takes the root. A firm answer is "quieter" or "louder".
    """
    if answers["effect"].isna().any():
        return {"answered": 0.0}
    is_firm = answers["verdict"] != CANNOT_TELL
    return {
        "answered": 1.0,
        "rms truth": np.mean(truth**2),
        "rms error": np.mean((answers["effect"] - truth) ** 2),
        "rms error, mean level": np.mean((scaled["effect"] - truth) ** 2),
        "covered": np.mean((answers["low"] <= truth) & (truth <= answers["high"])),
        "covered, mean level": np.mean((scaled["low"] <= truth) & (truth <= scaled["high"])),
        "width": np.mean(answers["high"] - answers["low"]),
        "firm": is_firm.mean(),
        "firm and wrong": np.mean(is_firm & (answers["effect"] * truth < 0)),
    }


def verdicts(experiment: Experiment) -> Iterator[Row]:
    """How often `predict` gives each verdict on new builds, when the model is right and when it is not."""
    for count in BUILD_COUNTS:
        levels = rnbench.predict(experiment.fit(experiment.first_designs(count)), experiment.workshop.test_runs).levels
        measurements = {
            "nothing": levels["measured"],
            "errors twice as large": 2 * levels["measured"] - levels["predicted"],
            f"{OFFSET_DB:g} dB too high": levels["measured"] + OFFSET_DB,
        }
        builds = levels["group"].unique()
        for fault, measured in measurements.items():
            for size in NEW_BUILD_COUNTS:
                for first in range(0, len(builds) - size + 1, size):
                    table = levels.assign(measured=measured)[levels["group"].isin(builds[first : first + size])]
                    verdict = BuildCheck.of(table, count).verdict
                    rates = {name: float(verdict == name) for name in ("held", "cannot tell", "did not hold")}
                    yield {"fault": fault, "new builds": f"{size:2}", "builds": count, **rates}


STUDIES = {study.__name__: study for study in (tables, verdicts)}


@click.command(help="\n\n".join(f"{name}: {study.__doc__}" for name, study in STUDIES.items()))
@click.argument("studies", nargs=-1, type=click.Choice(list(STUDIES)), metavar="[STUDY]...")
@click.option("--first-seed", default=3000, help="Seeds under 100 were used in development.")
@click.option("--vehicles", default=20)
@click.option("--cache", type=click.Path(path_type=Path), default=Path(tempfile.gettempdir(), "rnbench-unbuilt"))
def main(studies: tuple[str, ...], first_seed: int, vehicles: int, cache: Path) -> None:
    """Print a table for each chosen study."""
    logging.disable(logging.WARNING)
    experiments = [Experiment("coupled", seed, cache) for seed in range(first_seed, first_seed + vehicles)]
    for name in studies or STUDIES:
        rows = pd.DataFrame([row for experiment in experiments for row in STUDIES[name](experiment)])
        table = rows.groupby([column for column in rows if rows[column].dtype.kind != "f"], sort=False).mean()
        table[table.filter(like="rms").columns] **= 0.5  # The rows hold mean squares.
        click.echo(f"{name}: means over {vehicles} simulated vehicles. {STUDIES[name].__doc__}")
        click.echo(table.round(3).to_string() + "\n")


if __name__ == "__main__":
    main()
