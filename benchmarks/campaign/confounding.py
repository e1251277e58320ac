"""Measure whether `rnbench whatif` is misled by confounding, on simulated campaigns of 16 builds.

Each campaign gets an extra, idle part, which has no effect on the noise. In most test plans its setting is correlated
with something that has an effect: the speed, the tyre brand, or a drift over time. The answers of `whatif` are compared
with the simulator's true effects. A "drive" is the operating condition and the tyre of one measurement. A `Programme`
simulates one vehicle, and a build's `scales` are the scale factors on its parts. An answer is the predicted effect in
dB of scaling one `part` by a `factor`, in one `band` at one microphone (`target`).

    python benchmarks/campaign/confounding.py [--vehicles 20]
"""

from dataclasses import replace

import click
import numpy as np
import pandas as pd

import rnbench
from rnbench import Channel, Dataset
from rnbench.data import Array
from rnbench.datasets.simulator.programme import Drive, Programme
from rnbench.decisions.whatif import CANNOT_TELL

BUILDS = 16
RUNS_PER_DRIVE = 2
IDLE_PART = "idle damper"
USUAL_DRIVE = Drive()
DRIFT_DB = 1.5  # from the first build to the last
LARGE_EFFECT_DB = 0.5  # true effects above this should be detected
TRUTH_DRIVES = 6  # true effects are averaged over at most so many drives, to save time

# "In step" plans and "drift" have only a soft and a stiff idle part. In the others its setting is continuous.
CONFOUNDED_PLANS = (
    "speed, in step",
    "speed, closely",
    "speed, loosely",
    "speed, overlapping",
    "tyre, in step",
    "tyre, closely",
    "tyre, loosely",
    "drift",
)
UNCONFOUNDED_PLANS = ("one condition, one tyre", "random speeds", "random tyres", "the whole preset")


def idle_settings(plan: str, rng: np.random.Generator) -> Array:
    """Return the idle part's setting in each build, from -1 (soft) to 1 (stiff)."""
    evenly_spaced = np.linspace(-1, 1, BUILDS)
    if plan == "drift":
        return np.sign(evenly_spaced)  # changed once, half-way through the campaign
    shuffled = rng.permutation(evenly_spaced)
    return np.sign(shuffled) if plan.endswith("in step") else shuffled


def drives_of_build(plan: str, setting: float, preset_drives: list[Drive], rng: np.random.Generator) -> list[Drive]:
    """Choose a build's drives, given its idle part's setting and the drives that the simulator's preset gives it."""
    is_stiff = setting > 0
    match plan:
        case "speed, in step" | "speed, closely":
            return [replace(USUAL_DRIVE, speed=80.0 if is_stiff else 40.0)]
        case "speed, loosely":
            return [replace(USUAL_DRIVE, speed=round(60 + 12 * setting + rng.normal(0, 5)))]
        case "speed, overlapping":
            speeds = (60.0, 80.0) if is_stiff else (40.0, 60.0)
            return [replace(USUAL_DRIVE, speed=speed) for speed in speeds]
        case "tyre, in step" | "tyre, closely":
            return [replace(USUAL_DRIVE, tyre="B" if is_stiff else "C")]
        case "tyre, loosely":
            return [replace(USUAL_DRIVE, tyre="B" if setting + rng.normal(0, 0.5) > 0 else "C")]
        case "drift" | "one condition, one tyre":
            return [USUAL_DRIVE]
        case "random speeds":
            return [replace(USUAL_DRIVE, speed=float(rng.choice([40, 60, 80])))]
        case "random tyres":
            return [replace(USUAL_DRIVE, tyre=preset_drives[0].tyre)]
        case "the whole preset":
            return preset_drives
    raise ValueError(f"Unknown plan: {plan}")


def campaign(programme: Programme, plan: str) -> tuple[Dataset, list[Drive]]:
    """Simulate one test plan on one vehicle. Return the dataset, with the idle part added, and all of its drives."""
    rng = np.random.default_rng(programme.seed)
    settings = idle_settings(plan, rng)
    measurements = []
    for build in range(BUILDS):
        for drive in drives_of_build(plan, settings[build], programme.drives(build), rng):
            measurements.append((build, programme.scales(build), drive))
    dataset = programme.measure_plan(measurements, RUNS_PER_DRIVE)

    build_of_run = np.searchsorted(dataset.builds, dataset.group)
    # The idle part becomes an input channel, from 56 to 64 dB at every line.
    idle_levels = np.broadcast_to(60 + 4 * settings[build_of_run, None, None], (len(dataset), 1, len(dataset.freq)))
    drift = DRIFT_DB * build_of_run[:, None, None] / (BUILDS - 1) if plan == "drift" else 0.0
    channels = [*dataset.channels, Channel(IDLE_PART, "damping", "dB re 1 N s/m", IDLE_PART)]
    dataset = dataset.rebuild(X=np.hstack([dataset.X, idle_levels]), y=dataset.Y + drift, channels=channels)
    return dataset, [drive for _, _, drive in measurements]


def true_effects(programme: Programme, dataset: Dataset, drives: list[Drive], answers: pd.DataFrame) -> Array:
    """Return the true effect in dB for each row of `whatif`'s answers, as a change from the average build."""
    average_build = np.exp(np.log([programme.scales(build) for build in range(BUILDS)]).mean(axis=0))
    shuffled_drives = [drives[index] for index in np.random.default_rng(0).permutation(len(drives))]
    sampled_drives = list(dict.fromkeys(shuffled_drives))[:TRUTH_DRIVES]

    def mean_band_levels(scales: Array) -> Array:
        spectra = np.array([programme.truths(scales, drive) for drive in sampled_drives])
        return dataset.schema.all_levels(spectra).mean(axis=0)

    seats_and_bands = [(dataset.targets[index].name, band.name) for index, band in dataset.schema.target_bands]
    levels_before = mean_band_levels(average_build)
    effects = np.zeros(len(answers))  # the idle part's stay zero
    for (part, factor), rows in answers[answers["part"] != IDLE_PART].groupby(["part", "factor"]):
        changes = mean_band_levels(programme.scaled(average_build, part, factor)) - levels_before
        change_at = dict(zip(seats_and_bands, changes, strict=True))
        effects[rows.index] = [change_at[seat, band] for seat, band in zip(rows["target"], rows["band"], strict=True)]
    return effects


def summarise(answers: pd.DataFrame) -> pd.Series:
    """Return the fractions of answers that are false alarms, warnings of confounding, detections and right in sign."""
    is_decided = answers["verdict"] != CANNOT_TELL
    is_idle = answers["part"] == IDLE_PART
    has_right_sign = answers["effect"] * answers["true"] > 0
    return pd.Series(
        {
            "idle part called": is_decided[is_idle].mean(),
            "said to be confounded": answers["note"].str.startswith("changed together")[is_idle].mean(),
            "real effects found": is_decided[answers["true"].abs() > LARGE_EFFECT_DB].mean(),
            "right sign": has_right_sign[is_decided & ~is_idle].mean(),
        }
    )


@click.command(help=__doc__)
@click.option("--first-seed", default=1000)
@click.option("--vehicles", default=20)
def main(first_seed: int, vehicles: int) -> None:
    """Print a row for each test plan, pooled over the vehicles."""
    tables = []
    for seed in range(first_seed, first_seed + vehicles):
        programme = Programme(seed)
        for plan in CONFOUNDED_PLANS + UNCONFOUNDED_PLANS:
            dataset, drives = campaign(programme, plan)
            # With the model `mean`, the answers come from the measured levels alone.
            answers = rnbench.whatif(rnbench.fit(dataset, "mean"))
            tables.append(answers.assign(true=true_effects(programme, dataset, drives, answers), plan=plan))
    summary = pd.concat(tables).groupby("plan", sort=False).apply(summarise, include_groups=False)
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
