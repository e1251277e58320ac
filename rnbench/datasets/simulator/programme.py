"""A test programme as a department would run it: speeds and roads, four seats, tyres, weather, and a few gaps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from rnbench.data import Array, Channel, Dataset
from rnbench.datasets.simulator import body
from rnbench.datasets.simulator.campaign import NOMINAL, Campaign
from rnbench.datasets.simulator.presets import EAR
from rnbench.datasets.simulator.source import Conditions
from rnbench.utils.digests import derive

SEATS = ("driver's ear", "passenger's ear", "rear left ear", "rear right ear")
SPEEDS = (40.0, 60.0, 80.0)  # km/h
ROADS = {"rough": 4.0, "smooth": 1.0}  # factors on the roughness
BRANDS = {"A": (1.0, 0.0), "B": (1.04, 1.0), "C": (0.96, -1.0)}  # factor on the modes; dB of force
PRESSURES = (2.2, 2.4, 2.6)  # bar
FIRST_DAY, DAYS_A_BUILD = np.datetime64("2026-03-02T08:00:00"), 3
_MODES_PER_BAR, _DB_PER_BAR, _DB_PER_DEGREE = 0.12, 1.5, -0.05
_USUAL_PRESSURE, _USUAL_TEMPERATURE = 2.4, 15.0


@dataclass(frozen=True)
class Drive:
    """All that is written down of one run, beside its build's parts."""

    speed: float = NOMINAL.speed
    road: str = "smooth"
    temperature: float = _USUAL_TEMPERATURE
    tyre: str = "A"
    pressure: float = _USUAL_PRESSURE

    def conditions(self) -> Conditions:
        """Harder, colder tyres ring higher and pass on more of the road."""
        (tuning, level), harder = BRANDS[self.tyre], self.pressure - _USUAL_PRESSURE
        level += _DB_PER_BAR * harder + _DB_PER_DEGREE * (self.temperature - _USUAL_TEMPERATURE)
        roughness = NOMINAL.roughness * ROADS[self.road] * 10 ** (level / 10)
        return Conditions(self.speed, roughness, tuning * (1 + _MODES_PER_BAR * harder))


class Programme(Campaign):
    """The preset `campaign`. Each seat hears the same body modes through cabin modes of its own."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__("campaign", seed)
        self.targets = [Channel(seat, EAR.quantity, EAR.unit, EAR.part) for seat in SEATS]
        self._seats = [self._transfer]
        for seat in SEATS[1:]:
            shape = np.random.default_rng(derive(seed, seat)).normal(size=self.vehicle.cabin.shape.shape)
            vehicle = replace(self.vehicle, cabin=replace(self.vehicle.cabin, shape=shape))
            # Rear seats sit nearer to the rear axle's paths.
            nearer = np.where(self.is_rear == seat.startswith("rear"), 1.0, 0.7)[:, None, None]
            self._seats.append(body.noise_transfer(vehicle, self._fine) * nearer)

    def drives(self, build: int) -> list[Drive]:
        """One of each condition, on the build's own tyres and in its own weather."""
        rng = np.random.default_rng(derive(self.seed, "tyres", build))
        tyre, pressure, weather = str(rng.choice(list(BRANDS))), rng.choice(PRESSURES), rng.uniform(8, 24)
        pairs = product(ROADS, SPEEDS)
        return [Drive(speed, road, round(weather + rng.normal(0, 1.5), 1), tyre, pressure) for road, speed in pairs]

    def truths(self, scales: Array, drive: Drive) -> Array:
        """The spectrum at each seat without measurement scatter, `[seats, lines]`."""
        return self.measure_at(self._seats, scales, drive.conditions())[1]

    def dataset(self, builds: Iterable[int], runs: int = 1, null: bool = False) -> Dataset:
        """`runs` of each build under each condition."""
        plan = [(build, self.scales(build), drive) for build in builds for drive in self.drives(build)]
        return self.driven(plan, runs, null)

    def driven(self, plan: Sequence[tuple[int, Array, Drive]], runs: int = 1, null: bool = False) -> Dataset:
        """`runs` of each entry of a plan: a build's number, the factors on its parts, and a drive."""
        rows = [(build, scales, drive, run) for build, scales, drive in plan for run in range(runs)]
        names = [f"B{build + 1:02}-{drive.road}-{drive.speed:g}-{run + 1}" for build, _, drive, run in rows]
        measured = []
        for name, (build, scales, drive, _) in zip(names, rows, strict=True):
            rng = np.random.default_rng(derive(self.seed, "run", name))
            X, Y = self.measure_at(self._seats, scales, conditions := drive.conditions().scattered(rng), rng)
            measured.append(
                (X, self.measure_at(self._seats, self.scales(-1 - build), conditions, rng)[1] if null else Y)
            )
        X, Y = (np.round(each, 3) for each in zip(*measured, strict=True))
        numbers, drives = np.array([row[0] for row in rows]), [row[2] for row in rows]

        def written(**labels: str) -> dict[str, list[object]]:
            return {label: [getattr(drive, field) for drive in drives] for field, label in labels.items()}

        return Dataset(
            X,
            Y,
            self.freq,
            [f"B{build + 1:02}" for build in numbers],
            channels=self.preset.channels,
            sample=names,
            target=self.targets,
            conditions=written(speed="speed [km/h]", road="road", temperature="temperature [°C]"),
            factors=written(tyre="Tyre", pressure="Pressure [bar]"),
            date=FIRST_DAY + (DAYS_A_BUILD * numbers).astype("timedelta64[D]"),
            family=[f"car {build // 4 + 1}" for build in numbers],
            name=f"{self.name}-null" if null else self.name,
            simulated=True,
        )


def with_gaps(samples: Dataset, seed: int) -> Dataset:
    """A triaxial sensor lost in two runs, one microphone in a third, and one build without a table for one part."""
    rng, spectra = np.random.default_rng(derive(seed, "gaps")), samples.spectra
    *lost, silent = rng.permutation(len(samples))[:3]
    spectra[np.ix_(lost, range(3))] = spectra[silent, -1] = np.nan
    part = [channel.part == samples.channels[-1].part for channel in samples.described]
    spectra[np.ix_(samples.group == rng.choice(samples.builds), part)] = np.nan
    return samples.with_spectra(spectra)
