"""Simulates spectra for several builds (prototypes) of one vehicle, and gives the truth behind them.

A build is the vehicle with a scale factor on the stiffness of each part; `scales` always means those factors, [parts].
A run is one drive of a build. The inputs are the accelerations of the knuckles, which carry the wheels, and each part's
stiffness against frequency. The target is the sound pressure at the driver's ear. A line is one frequency of the
spectra, and the fine grid divides each line into steps of 0.5 Hz.
"""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.datasets.simulator import body, source, suspension
from rnbench.datasets.simulator.presets import EAR, PRESETS
from rnbench.datasets.simulator.source import Conditions
from rnbench.datasets.simulator.vehicle import AXLES, PART_AXLE, PARTS, SIDES, Vehicle
from rnbench.utils.digests import derive_seed
from rnbench.utils.errors import InputError, unknown_name_message

VERSION = 1  # It is recorded with results. Raise it when the simulated values change.
NOMINAL = Conditions()  # 60 km/h on a smooth road, with wind noise
_LOG_SCALE_RANGE = np.log([0.55, 1.8])  # A build's scale factors are log-uniform within this range.
_POINTS_PER_HZ = 2  # A line is integrated over its width on this finer grid, or narrow peaks would fall between lines.
_REFERENCE_ACCELERATION = 1e-6  # m/s²
DECIMALS = 3  # Levels are rounded, so that last-digit differences between machines do not change the data's hash.


class Campaign:
    """One simulated vehicle under one measurement set-up.

    Args:
        preset: The name of the set-up, which fixes the channels and the lines. "einn" and "afw" follow the papers that
            published the networks EINN and AFW-LSTM. "einn" measures the left side from 20 to 300 Hz in steps of 2 Hz,
            and "afw" both sides from 1 to 300 Hz in steps of 1 Hz.
        seed: Draws the vehicle, then each build, and then each run.

    Examples:
        >>> import rnbench
        >>> campaign = rnbench.simulator.Campaign("einn", seed=0)
        >>> scales = campaign.scales(build=0)
        >>> campaign.truth(scales).shape
        (141,)
        >>> print(f"{campaign.effect(scales, 'front strut', 0.7).mean():+.1f} dB")
        -0.8 dB
    """

    def __init__(self, preset: str = "einn", seed: int = 0) -> None:
        if preset not in PRESETS:
            raise InputError(unknown_name_message("preset", preset, PRESETS))
        self.name = f"sim-{preset}"
        self.preset = PRESETS[preset]
        self.parts = tuple(part.name for part in PARTS)
        self.default_builds = self.preset.builds
        self.default_runs = self.preset.runs
        self.seed = seed
        self.freq = self.preset.freq
        self.vehicle = Vehicle.draw(seed)
        points_per_line = _POINTS_PER_HZ * self.preset.lines.step
        offsets = (np.arange(points_per_line) - (points_per_line - 1) / 2) / _POINTS_PER_HZ
        self._fine_freq = (self.freq[:, None] + offsets).ravel()
        # The pressure at the ear for each newton on the body, complex, [sides, parts, axes, fine grid].
        self._noise_transfer = body.noise_transfer(self.vehicle, self._fine_freq)

    def scales(self, build: int) -> Array:
        """Return the scale factor on each part in a build. It is 1 for parts that the preset does not vary."""
        factors = random_scales(self.seed, build, len(PARTS))
        return np.where(np.isin(np.arange(len(PARTS)), self.preset.parts), factors, 1.0)

    def tables(self, scales: Array, freq: Array) -> Array:
        """Return the magnitude of each part's stiffness in N/m, [parts, axes, lines], at frequencies in Hz."""
        return np.abs(suspension.part_stiffness(scales, freq))

    def truth(self, scales: Array, conditions: Conditions = NOMINAL) -> Array:
        """Return the spectrum at the driver's ear without measurement scatter, in dB, [lines]."""
        return self.measure(scales, conditions)[1]

    def effect(self, scales: Array, part: str, factor: float) -> Array:
        """Return the true change of that spectrum in dB, [lines], when the named part is scaled by a factor."""
        return np.asarray(self.truth(self.scaled(scales, part, factor)) - self.truth(scales))

    @staticmethod
    def scaled(scales: Array, part: str, factor: float) -> Array:
        """Return the scale factors of all parts, after that of the named part is multiplied by a factor."""
        names = [candidate.name for candidate in PARTS]
        if part not in names:
            raise InputError(unknown_name_message("part", part, names))
        return np.asarray(scales * np.where(np.array(names) == part, factor, 1.0))

    def contributions(self, scales: Array) -> Array:
        """Return each path's complex pressure for each metre of road height, [sides, parts, axes, fine grid]."""
        _, forces = self._respond(scales, NOMINAL)
        return np.asarray(self._noise_transfer * forces)

    def measure(
        self, scales: Array, conditions: Conditions = NOMINAL, rng: np.random.Generator | None = None
    ) -> tuple[Array, Array]:
        """Return the levels in dB of the inputs, [channels, lines], and of the driver's ear, [lines].

        The inputs are the accelerations in dB re 1 µm/s², by side, axle and axis, and then the stiffnesses in
        dB re 1 N/m, by part and axis. The ear's level is in dB re 20 µPa.

        With `rng`, they scatter as a spectrum does that is estimated from a recording of 10 s. The duration enters only
        through the preset's `averages`, the number of independent estimates that such a recording gives for a line.
        """
        inputs, (ear,) = self._measure_seats([self._noise_transfer], scales, conditions, rng)
        return inputs, ear

    def _measure_seats(
        self, seats: Sequence[Array], scales: Array, conditions: Conditions, rng: np.random.Generator | None = None
    ) -> tuple[Array, Array]:
        """Return the levels of the inputs and of each seat, [seats, lines], given the seats' noise transfer functions.

        There are four independent sources: on each side, the road under the front wheel, and the part of the road under
        the rear wheel that is not coherent with it. The paths of one source add as complex numbers, and the sources add
        in power. An average of n estimates of a power scatters as a gamma distribution of shape n. The microphones and
        the accelerometers share those random factors, because they hear the same sources.
        """
        displacement, forces = self._respond(scales, conditions)
        # Each seat's transfer functions are [sides, parts, axes, fine grid]. The sum is over the axes x, y and z.
        pressure_by_part = (np.array(seats) * forces).sum(axis=3)  # [seats, sides, parts, fine grid]
        # The pressure through all parts of one axle, each [seats, sides, fine grid].
        front, rear = (pressure_by_part[:, :, axle == PART_AXLE].sum(axis=2) for axle in range(len(AXLES)))
        road = source.road_psd(self._fine_freq, conditions)
        # The rear wheel meets nearly the same road as the front wheel, but later. The complex coherency has that delay
        # as its phase. Its squared magnitude is the fraction of the rear road's power that the front road explains.
        coherency = source.rear_coherence(self._fine_freq, conditions)
        coherent = np.abs(coherency) ** 2
        incoherent = 1 - coherent

        # The power at each sensor for a unit of power from each of one side's two sources. `source_to_ear` is
        # [seats, sides, sources, fine grid]. `source_to_axle` is the road under each axle, [axles, sources, fine grid].
        source_to_ear = np.stack([np.abs(front + coherency * rear) ** 2, incoherent * np.abs(rear) ** 2], axis=2)
        source_to_axle = np.array([[np.ones_like(coherent), np.zeros_like(coherent)], [coherent, incoherent]])
        acceleration = np.abs(displacement * (2 * np.pi * self._fine_freq) ** 2) ** 2  # [axles, axes, fine grid]
        # Both sides are alike until they scatter, so this has no axis for them: [axles, axes, sources, lines].
        knuckle_by_source = self._power_in_lines(road * acceleration[:, :, None] * source_to_axle[:, None])

        # The random factors are [sides + 1, sources, lines]. A side has one source for each axle, hence len(AXLES).
        # The extra row is for the wind and airborne noise, which uses only its first source.
        shape = (len(SIDES) + 1, len(AXLES), len(self.freq))
        averages = self.preset.averages
        scatter = rng.gamma(averages, 1 / averages, shape) if rng else np.ones(shape)
        ears = (self._power_in_lines(road * source_to_ear) * scatter[:-1]).sum(axis=(1, 2))
        # That noise is the floor under the road noise. `conditions.floor` is a truth value that switches it on.
        ears += conditions.floor * self._power_in_lines(body.floor_psd(self._fine_freq)) * scatter[-1, 0]
        measured_sides = len(self.preset.sides)
        # The sum over the sources leaves [measured sides, axles, axes, lines].
        knuckles = (knuckle_by_source * scatter[:measured_sides, None, None]).sum(axis=3) / _REFERENCE_ACCELERATION**2

        squared_stiffness = np.abs(suspension.part_stiffness(scales, self.freq)[list(self.preset.parts)]) ** 2
        # A preset lists the parts' stiffnesses either once or for each side, and has a name prefix for each copy.
        groups = [knuckles] + [squared_stiffness] * len(self.preset.table_prefixes)
        inputs = np.concatenate([power.reshape(-1, len(self.freq)) for power in groups])
        return 10 * np.log10(inputs), 10 * np.log10(ears / body.REFERENCE_PRESSURE**2)

    def run(self, build: int, run: int = 0) -> tuple[Array, Array]:
        """Return what `measure` gives for one run of a build, in which speed, road and tyres differ a little."""
        rng = np.random.default_rng(derive_seed(self.seed, "run", build, run))
        return self.measure(self.scales(build), NOMINAL.scattered(rng), rng)

    def dataset(self, builds: Iterable[int], runs: int = 1, null: bool = False) -> Dataset:
        """Measure so many runs of each build.

        With `null`, each run's target comes from another build, so that the inputs say nothing about it.
        """
        rows = list(product(builds, range(runs)))
        X = np.empty((len(rows), len(self.preset.channels), len(self.freq)))
        y = np.empty((len(rows), len(self.freq)))
        for row, (build, run) in enumerate(rows):
            X[row], y[row] = self.run(build, run)
            if null:
                _, y[row] = self.run(unrelated_build(build), run)
        return self._as_dataset(rows, X.round(DECIMALS, out=X), y.round(DECIMALS), null)

    def _as_dataset(
        self, rows: Sequence[tuple[int, int]], X: Array, y: Array, null: bool, cross: CrossSpectra | None = None
    ) -> Dataset:
        """Label the levels, given each row's build and run."""
        return Dataset(
            X,
            y,
            self.freq,
            group=[build_name(build) for build, _ in rows],
            channels=self.preset.channels,
            sample=[f"{build_name(build)}-{run + 1}" for build, run in rows],
            target=EAR,
            cross_spectra=cross,
            name=f"{self.name}-null" if null else self.name,
            simulated=True,
        )

    def _respond(self, scales: Array, conditions: Conditions) -> tuple[Array, Array]:
        """Return the knuckles' displacements and the forces on the body for each metre of road height.

        They are complex, [axles, axes, fine grid] and [parts, axes, fine grid], and the same on both sides of the car.
        """
        force = source.blocked_force(self.vehicle.tyre, self.vehicle.cavity_freq, self._fine_freq, conditions)
        stiffness = suspension.part_stiffness(scales, self._fine_freq)
        return suspension.respond(self.vehicle, stiffness, force, self._fine_freq)

    def _power_in_lines(self, density: Array) -> Array:
        """Integrate a power spectral density on the fine grid over the width of each line."""
        return np.asarray(density.reshape(*density.shape[:-1], len(self.freq), -1).sum(axis=-1) / _POINTS_PER_HZ)


def random_scales(seed: int, build: int, part_count: int) -> Array:
    """Draw the scale factor on each part in one build of the vehicle with this seed."""
    rng = np.random.default_rng(derive_seed(seed, "build", build))
    return np.exp(rng.uniform(_LOG_SCALE_RANGE[0], _LOG_SCALE_RANGE[1], size=part_count))


def build_name(build: int) -> str:
    """Return "B01" for build 0, and so on."""
    return f"B{build + 1:02}"


def unrelated_build(build: int) -> int:
    """Return the number of a build that is in no dataset, from which null data takes its target."""
    return -1 - build
