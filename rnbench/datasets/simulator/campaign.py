"""Builds of one vehicle, their runs, and the truth behind them."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.datasets.simulator import body, source, suspension
from rnbench.datasets.simulator.presets import EAR, PRESETS
from rnbench.datasets.simulator.source import Conditions
from rnbench.datasets.simulator.vehicle import AXLES, PART_AXLE, PARTS, SIDES, Vehicle
from rnbench.utils.digests import derive
from rnbench.utils.errors import InputError, unknown

VERSION = 1
NOMINAL = Conditions()
_LOWEST, _HIGHEST = np.log([0.55, 1.8])  # of the factor on a part
_POINTS_PER_HZ = 2  # a line holds the power across its width, or narrow peaks would fall between lines


class Campaign:
    """One vehicle under one preset. The seed draws the vehicle, then each build, then each run."""

    is_rear = AXLES.index("rear") == PART_AXLE

    def __init__(self, preset: str = "einn", seed: int = 0) -> None:
        if preset not in PRESETS:
            raise InputError(unknown("preset", preset, PRESETS))
        self.name, self.preset, self.seed = f"sim-{preset}", PRESETS[preset], seed
        self.freq, self.vehicle = self.preset.freq, Vehicle.draw(seed)
        points = _POINTS_PER_HZ * self.preset.lines.step
        self._fine = (self.freq[:, None] + (np.arange(points) - (points - 1) / 2) / _POINTS_PER_HZ).ravel()
        self._transfer = body.noise_transfer(self.vehicle, self._fine)

    def scales(self, build: int) -> Array:
        """The factor on each part in a build. Parts that the preset does not measure stay nominal."""
        drawn = np.exp(
            np.random.default_rng(derive(self.seed, "build", build)).uniform(_LOWEST, _HIGHEST, size=len(PARTS))
        )
        return np.where(np.isin(np.arange(len(PARTS)), self.preset.parts), drawn, 1.0)

    def truth(self, scales: Array, conditions: Conditions = NOMINAL) -> Array:
        """The spectrum at the ear without measurement scatter, dB."""
        return self.measure(scales, conditions)[1]

    def effect(self, scales: Array, part: str, factor: float) -> Array:
        """The true change at each line, in dB, when one part is scaled."""
        return np.asarray(self.truth(self.scaled(scales, part, factor)) - self.truth(scales))

    @staticmethod
    def scaled(scales: Array, part: str, factor: float) -> Array:
        """The factors on all parts, after one of them is scaled."""
        if part not in (names := [candidate.name for candidate in PARTS]):
            raise InputError(unknown("part", part, names))
        return np.asarray(scales * np.where(np.array(names) == part, factor, 1.0))

    def contributions(self, scales: Array) -> Array:
        """Each path's complex pressure for a metre of road under its wheel, `[sides, parts, axes, points]`."""
        return np.asarray(self._transfer * self._respond(scales, NOMINAL)[1])

    def measure(
        self, scales: Array, conditions: Conditions = NOMINAL, rng: np.random.Generator | None = None
    ) -> tuple[Array, Array]:
        """Input and target levels. With `rng`, they scatter as an average over 10 s does."""
        inputs, (ear,) = self.measure_at([self._transfer], scales, conditions, rng)
        return inputs, ear

    def measure_at(
        self, seats: Sequence[Array], scales: Array, conditions: Conditions, rng: np.random.Generator | None = None
    ) -> tuple[Array, Array]:
        """As `measure`, with a target for each of the seats' noise transfer functions: `[seats, lines]`."""
        displacement, forces = self._respond(scales, conditions)
        paths = (np.array(seats) * forces).sum(axis=3)
        front, rear = (paths[:, :, axle == PART_AXLE].sum(axis=2) for axle in range(len(AXLES)))
        road, coherency = (source.road_psd(self._fine, conditions), source.rear_coherence(self._fine, conditions))

        # Four independent sources: on each side the front road, and what is new in the rear road.
        shared, own = np.abs(coherency) ** 2, 1 - np.abs(coherency) ** 2
        to_ear = np.stack([np.abs(front + coherency * rear) ** 2, own * np.abs(rear) ** 2], axis=2)
        to_axle = np.array([[np.ones_like(own), np.zeros_like(own)], [shared, own]])
        acceleration = np.abs(displacement * (2 * np.pi * self._fine) ** 2) ** 2
        to_knuckle = self._in_lines(road * acceleration[:, :, None] * to_axle[:, None])

        averages, shape = self.preset.averages, (len(SIDES) + 1, len(AXLES), len(self.freq))
        draws = rng.gamma(averages, 1 / averages, shape) if rng else np.ones(shape)
        ear = (self._in_lines(road * to_ear) * draws[:-1]).sum(axis=(1, 2))
        ear += conditions.floor * self._in_lines(body.floor_psd(self._fine)) * draws[-1, 0]
        sides = len(self.preset.sides)
        knuckles = (to_knuckle * draws[:sides, None, None]).sum(axis=3) / 1e-6**2
        parts = np.abs(suspension.part_stiffness(scales, self.freq)[list(self.preset.parts)]) ** 2
        inputs = np.concatenate(
            [power.reshape(-1, len(self.freq)) for power in (knuckles, *[parts] * len(self.preset.tabled_sides))]
        )
        return 10 * np.log10(inputs), 10 * np.log10(ear / body.REFERENCE_PRESSURE**2)

    def run(self, build: int, run: int = 0) -> tuple[Array, Array]:
        """One drive of a build: speed, road and tyres differ a little every time."""
        rng = np.random.default_rng(derive(self.seed, "run", build, run))
        return self.measure(self.scales(build), NOMINAL.scattered(rng), rng)

    def dataset(self, builds: Iterable[int], runs: int = 1, null: bool = False) -> Dataset:
        """With `null`, each run's target comes from some other build, so the inputs say nothing about it."""
        samples = list(product(builds, range(runs)))
        X = np.empty((len(samples), len(self.preset.channels), len(self.freq)))
        y = np.empty((len(samples), len(self.freq)))
        for row, (build, run) in enumerate(samples):
            X[row], y[row] = self.run(build, run)
            if null:
                y[row] = self.run(-1 - build, run)[1]
        return Dataset(
            # Rounding hides last-digit differences between machines from the data's hash.
            X.round(3, out=X),
            y.round(3),
            self.freq,
            [f"B{build + 1:02}" for build, _ in samples],
            channels=self.preset.channels,
            sample=[f"B{build + 1:02}-{run + 1}" for build, run in samples],
            target=EAR,
            name=f"{self.name}-null" if null else self.name,
            simulated=True,
        )

    def _respond(self, scales: Array, conditions: Conditions) -> tuple[Array, Array]:
        force = source.blocked_force(self.vehicle, self._fine, conditions)
        return suspension.respond(self.vehicle, suspension.part_stiffness(scales, self._fine), force, self._fine)

    def _in_lines(self, density: Array) -> Array:
        return np.asarray(density.reshape(*density.shape[:-1], len(self.freq), -1).sum(axis=-1) / _POINTS_PER_HZ)
