"""Simulated road noise: a source-path-receiver model of a car. It is calibrated, not validated."""

from functools import partial

from rnbench.data import Dataset
from rnbench.datasets.simulator.campaign import Campaign
from rnbench.datasets.simulator.programme import Programme, with_gaps
from rnbench.datasets.simulator.recordings import Recordings
from rnbench.utils.errors import InputError

__all__ = ["Campaign", "Programme", "Recordings", "simulate"]

MAX_SAMPLES, MAX_RECORDINGS = 50_000, 2_000


def simulate(
    preset: str = "einn",
    *,
    builds: int | None = None,
    runs: int | None = None,
    seed: int = 0,
    null: bool = False,
    gaps: bool = True,
) -> Dataset:
    """Simulate `runs` drives of each of so many `builds` of the vehicle that `seed` draws.

    The `preset`, such as "einn" or "afw", sets the channels, lines and default counts. "campaign" drives each run
    under six conditions and, unless `gaps` is false, lacks a few spectra. "paths" and "hostile" are recorded as time
    signals, and so have cross-spectra. With `null`, the targets are unrelated to the inputs.
    """
    campaign = campaign_of(preset, seed)
    builds, runs = campaign.preset.builds if builds is None else builds, campaign.preset.runs if runs is None else runs
    most = MAX_SAMPLES // len(campaign.drives(0)) if isinstance(campaign, Programme) else MAX_SAMPLES
    most = MAX_RECORDINGS if campaign.preset.signals else most
    if min(builds, runs) < 1 or builds * runs > most:
        raise InputError(f"Asked for {builds} builds of {runs} runs. Ask for 1 to {most:,} runs in all.")
    samples = campaign.dataset(range(builds), runs, null)
    return with_gaps(samples, seed) if gaps and isinstance(campaign, Programme) and builds > 2 else samples


def campaign_of(preset: str, seed: int) -> Campaign:
    if preset in ("paths", "hostile"):
        return Recordings(preset, seed)
    return Programme(seed) if preset == "campaign" else Campaign(preset, seed)


afw = partial(simulate, "afw")
einn = partial(simulate, "einn")
full_campaign = partial(simulate, "campaign")
paths = partial(simulate, "paths")
hostile = partial(simulate, "hostile")
unrelated = partial(simulate, "einn", null=True)
