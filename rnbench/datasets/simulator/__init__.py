"""Simulated road noise, from a source-path-receiver model of a car in the frequency domain.

The road and the tyre are the `source`, the `suspension` is the path, and the `body` leads to the receiver. A `vehicle`
holds their parameters, and a `campaign` measures several builds of it. The levels are calibrated to be plausible, but
the model has not been validated against a real car. `coupled` is a second car, which is solved as one structure.

A build is one prototype, with its own stiffness for each suspension part, and a run is one measurement of it. The
inputs of a dataset are the parts' stiffnesses and the accelerations of the knuckles, which carry the wheels. Its
targets are the microphones.
"""

from functools import partial

from rnbench.data import Dataset
from rnbench.datasets.simulator.campaign import Campaign
from rnbench.datasets.simulator.coupled.campaign import CoupledCampaign
from rnbench.datasets.simulator.presets import PRESETS
from rnbench.datasets.simulator.programme import Programme, with_gaps
from rnbench.datasets.simulator.recordings import Recordings
from rnbench.utils.errors import InputError, unknown_name_message

__all__ = ["Campaign", "CoupledCampaign", "Programme", "Recordings", "simulate"]

PRESET_NAMES = [*PRESETS, "coupled"]
# Larger requests are refused, because they would take too much time and memory.
_MAX_RUNS = 50_000
_MAX_RUNS_WITH_SIGNALS = 2_000


def simulate(
    preset: str = "einn",
    *,
    builds: int | None = None,
    runs: int | None = None,
    seed: int = 0,
    null: bool = False,
    gaps: bool = True,
) -> Dataset:
    """Simulate a measurement campaign on several builds (prototypes) of one vehicle.

    Args:
        preset: The channels, spectral lines and default counts. "einn" and "afw" follow the papers that published the
            networks EINN and AFW-LSTM. "campaign" has four seats, and drives each build under six conditions. "paths"
            and "hostile" are recorded as time signals, and so have cross-spectra. "hostile" adds nonlinear parts, loud
            wind and a side without sensors. "coupled" has time signals of another car, whose parts act in series.
        builds: The number of builds. By default, the preset's.
        runs: The number of runs of each build under each condition. By default, the preset's.
        seed: Draws the vehicle, its builds and their runs. Asking for more builds leaves the first ones unchanged.
        null: Whether to take the targets from other builds, so that the inputs say nothing about them.
        gaps: Whether a few spectra of the preset "campaign" are missing, as in a real campaign. With fewer than three
            builds, none are.

    Returns:
        The dataset, which is marked as simulated.

    Examples:
        >>> import rnbench
        >>> rnbench.simulate("einn", builds=8)
        sim-einn: 8 simulated samples of 8 builds, 30 channels, 141 lines from 20 to 300 Hz
    """
    campaign = campaign_of(preset, seed)
    builds = campaign.default_builds if builds is None else builds
    runs = campaign.default_runs if runs is None else runs
    max_runs = _MAX_RUNS_WITH_SIGNALS if isinstance(campaign, Recordings | CoupledCampaign) else _MAX_RUNS
    if isinstance(campaign, Programme):
        max_runs //= len(campaign.drives(build=0))  # `runs` is repeated under each of these conditions.
    if min(builds, runs) < 1 or builds * runs > max_runs:
        raise InputError(f"Asked for {builds} builds of {runs} runs. Ask for 1 to {max_runs:,} runs in all.")
    dataset = campaign.dataset(range(builds), runs, null)
    return with_gaps(dataset, seed) if gaps and isinstance(campaign, Programme) and builds > 2 else dataset


def campaign_of(preset: str, seed: int) -> Campaign | CoupledCampaign:
    """Return the campaign of the class that a preset needs."""
    if preset not in PRESET_NAMES:
        raise InputError(unknown_name_message("preset", preset, PRESET_NAMES))
    if preset == "coupled":
        return CoupledCampaign(seed)
    if preset in ("paths", "hostile"):
        return Recordings(preset, seed)
    return Programme(seed) if preset == "campaign" else Campaign(preset, seed)


# The factories of the registered datasets `sim-afw`, `sim-einn` and so on.
afw = partial(simulate, "afw")
einn = partial(simulate, "einn")
full_campaign = partial(simulate, "campaign")
paths = partial(simulate, "paths")
hostile = partial(simulate, "hostile")
coupled_vehicle = partial(simulate, "coupled")
unrelated = partial(simulate, "einn", null=True)
