"""Simulates a whole test programme: several speeds and roads, four seats, tyres, weather, and a few missing spectra.

This is the preset "campaign". Its values are engineering judgement.

A build is one prototype, and `scales` has its scale factor on the stiffness of each part, [parts]. A drive is a speed,
a road, a temperature and a set of tyres, and a run is one measurement of a build on a drive. The targets are the
microphones at the seats.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.datasets.simulator import body
from rnbench.datasets.simulator.campaign import DECIMALS, NOMINAL, Campaign, build_name, unrelated_build
from rnbench.datasets.simulator.presets import EAR
from rnbench.datasets.simulator.source import Conditions
from rnbench.datasets.simulator.vehicle import AXES, AXLES, PART_AXLE
from rnbench.utils.digests import derive_seed

SEATS = ("driver's ear", "passenger's ear", "rear left ear", "rear right ear")
SPEEDS = (40.0, 60.0, 80.0)  # km/h
ROADS = {"rough": 4.0, "smooth": 1.0}  # factors on the roughness
_TYRE_BRANDS = {"A": (1.0, 0.0), "B": (1.04, 1.0), "C": (0.96, -1.0)}  # factor on the modal frequencies; force in dB
_PRESSURES = (2.2, 2.4, 2.6)  # bar
_USUAL_PRESSURE = 2.4  # bar
_USUAL_TEMPERATURE = 15.0  # °C
_TEMPERATURE_RANGE = (8, 24)  # °C, between test days
_TEMPERATURE_SCATTER = 1.5  # °C, the standard deviation within one day
_TUNING_PER_BAR = 0.12  # the relative change of the tyre's modal frequencies
_DB_PER_BAR = 1.5  # This and the next change the level of the tyre's force.
_DB_PER_DEGREE = -0.05
_FAR_AXLE_GAIN = 0.7  # A seat hears the paths of the more distant axle with this factor on their pressure.
_FIRST_DAY = np.datetime64("2026-03-02T08:00:00")
_DAYS_PER_BUILD = 3
_BUILDS_PER_DONOR_CAR = 4  # Builds that are made from the same car form a family in the dataset.


@dataclass(frozen=True)
class Drive:
    """What the test engineer writes down about one run, apart from the parts. The units are km/h, °C and bar."""

    speed: float = NOMINAL.speed
    road: str = "smooth"
    temperature: float = _USUAL_TEMPERATURE
    tyre: str = "A"
    pressure: float = _USUAL_PRESSURE

    def conditions(self) -> Conditions:
        """Return the physical conditions. Harder tyres resonate higher, and harder or colder ones pass more force."""
        tuning, level = _TYRE_BRANDS[self.tyre]
        extra_pressure = self.pressure - _USUAL_PRESSURE
        level += _DB_PER_BAR * extra_pressure + _DB_PER_DEGREE * (self.temperature - _USUAL_TEMPERATURE)
        # The tyre's force is proportional to the road's height, so a change of its level is applied to the road.
        roughness = NOMINAL.roughness * ROADS[self.road] * 10 ** (level / 10)
        return Conditions(self.speed, roughness, tyre_tuning=tuning * (1 + _TUNING_PER_BAR * extra_pressure))


class Programme(Campaign):
    """A campaign with four seats. Each hears the same modes of the body, through its own cabin mode shapes."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__("campaign", seed)
        self.targets = [replace(EAR, name=seat) for seat in SEATS]
        # For each seat, the pressure for each newton on the body, [sides, parts, axes, frequencies]. The base class has
        # computed that of the driver.
        self._seat_transfers = [self._noise_transfer]
        is_rear_part = AXLES.index("rear") == PART_AXLE  # [parts]
        for seat in SEATS[1:]:
            # `cabin.shape` is the array of the cabin's mode shapes, which is drawn anew for each seat.
            shape = np.random.default_rng(derive_seed(seed, seat)).normal(size=self.vehicle.cabin.shape.shape)
            vehicle = replace(self.vehicle, cabin=replace(self.vehicle.cabin, shape=shape))
            gain_by_part = np.where(is_rear_part == seat.startswith("rear"), 1.0, _FAR_AXLE_GAIN)
            self._seat_transfers.append(body.noise_transfer(vehicle, self._fine_freq) * gain_by_part[:, None, None])

    def drives(self, build: int) -> list[Drive]:
        """Return one drive for each road and speed, on the build's own tyres and in the weather of its test day."""
        rng = np.random.default_rng(derive_seed(self.seed, "tyres", build))
        tyre = str(rng.choice(list(_TYRE_BRANDS)))
        pressure = rng.choice(_PRESSURES)
        day_temperature = rng.uniform(*_TEMPERATURE_RANGE)
        drives = []
        for road, speed in product(ROADS, SPEEDS):
            temperature = round(day_temperature + rng.normal(0, _TEMPERATURE_SCATTER), 1)
            drives.append(Drive(speed, road, temperature, tyre, pressure))
        return drives

    def truths(self, scales: Array, drive: Drive) -> Array:
        """Return the spectrum at each seat without measurement scatter, in dB, [seats, lines]."""
        return self._measure_seats(self._seat_transfers, scales, drive.conditions())[1]

    def dataset(self, builds: Iterable[int], runs: int = 1, null: bool = False) -> Dataset:
        """Measure so many runs of each build under each condition. With `null`, the targets are of other builds."""
        plan = [(build, self.scales(build), drive) for build in builds for drive in self.drives(build)]
        return self.measure_plan(plan, runs, null)

    def measure_plan(self, plan: Sequence[tuple[int, Array, Drive]], runs: int = 1, null: bool = False) -> Dataset:
        """Measure so many runs of each entry of a plan, which is a build's number, its scale factors and a drive.

        With `null`, the targets are those of a build that is in no dataset, so the parts say nothing about them.
        """
        # One entry for each run. In dB, X has the inputs, [channels, lines], and Y has the seats, [seats, lines].
        names, builds, drives, X, Y = [], [], [], [], []
        for (build, scales, drive), run in product(plan, range(runs)):
            name = f"{build_name(build)}-{drive.road}-{drive.speed:g}-{run + 1}"
            rng = np.random.default_rng(derive_seed(self.seed, "run", name))
            conditions = drive.conditions().scattered(rng)
            inputs, ears = self._measure_seats(self._seat_transfers, scales, conditions, rng)
            if null:
                _, ears = self._measure_seats(
                    self._seat_transfers, self.scales(unrelated_build(build)), conditions, rng
                )
            names.append(name)
            builds.append(build)
            drives.append(drive)
            X.append(inputs)
            Y.append(ears)
        return Dataset(
            np.round(X, DECIMALS),
            np.round(Y, DECIMALS),
            self.freq,
            group=list(map(build_name, builds)),
            channels=self.preset.channels,
            sample=names,
            target=self.targets,
            conditions={
                "speed [km/h]": [drive.speed for drive in drives],
                "road": [drive.road for drive in drives],
                "temperature [°C]": [drive.temperature for drive in drives],
            },
            factors={"Tyre": [drive.tyre for drive in drives], "Pressure [bar]": [drive.pressure for drive in drives]},
            date=_FIRST_DAY + (_DAYS_PER_BUILD * np.array(builds)).astype("timedelta64[D]"),
            family=[f"car {build // _BUILDS_PER_DONOR_CAR + 1}" for build in builds],
            name=f"{self.name}-null" if null else self.name,
            simulated=True,
        )


def with_gaps(dataset: Dataset, seed: int) -> Dataset:
    """Remove a triaxial accelerometer from two runs, a microphone from a third, and a part's table from one build.

    A part's table is its stiffness channels. The first three channels are the axes of one accelerometer, and what is
    removed becomes NaN.
    """
    rng = np.random.default_rng(derive_seed(seed, "gaps"))
    spectra = dataset.spectra  # [runs, inputs and then targets, lines]
    *runs_without_accelerometer, run_without_microphone = rng.permutation(len(dataset))[:3]
    spectra[runs_without_accelerometer, : len(AXES)] = np.nan
    spectra[run_without_microphone, -1] = np.nan
    is_last_part = [channel.part == dataset.channels[-1].part for channel in dataset.all_channels]
    spectra[np.ix_(dataset.group == rng.choice(dataset.builds), is_last_part)] = np.nan
    return dataset.with_spectra(spectra)
