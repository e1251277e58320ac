"""Measures builds of the coupled vehicle, and gives the exact truth behind the measurements.

A build is the vehicle with a scale factor on the stiffness of each part; `scales` always means those factors, [parts].
A run is ten seconds of driving it. A part's table is the stiffness that was ordered, against frequency. The specimens
that are fitted miss it a little. A knuckle carries a wheel, and the sources are independent random forces and moments
on the knuckles. The floor is the airborne and wind noise, which `conditions.floor` switches on.

There are three frequency axes. The equations are solved on the `grid`, the signals are drawn at the `bins` of their
Fourier transform, and the results are given at the spectral `lines`.
"""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from rnbench.data import Array, Channel, Dataset
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.data.unit_labels import REFERENCES
from rnbench.datasets.simulator import body, suspension
from rnbench.datasets.simulator.campaign import DECIMALS, NOMINAL, build_name, random_scales, unrelated_build
from rnbench.datasets.simulator.coupled.vehicle import PARTS, SEAT_COUNT, SPRING_SHAPE, CoupledVehicle
from rnbench.datasets.simulator.presets import EAR
from rnbench.datasets.simulator.random_signals import (
    SENSOR_NOISE,
    Bins,
    auto_powers,
    complex_gaussian,
    cross_spectral_matrix,
)
from rnbench.datasets.simulator.source import Conditions
from rnbench.datasets.simulator.vehicle import AXES, AXLES, SIDES
from rnbench.utils.digests import derive_seed
from rnbench.utils.errors import InputError

_SEATS = ("driver's ear", "rear right ear")
_LINE_WIDTH_HZ = 2.0
_LINES_HZ = np.arange(20.0, 301.0, _LINE_WIDTH_HZ)
_BINS = Bins(12.0, 308.0)
# The equations are solved at these frequencies. The narrowest resonance is 1 Hz wide.
_GRID_STEP_HZ = 0.5
_GRID_HZ = np.arange(12.0, 308.1, _GRID_STEP_HZ)
_SPECIMEN_SCATTER = 0.05  # the relative standard deviation of each spring along each axis
_NOMINAL_LEVEL_DB = 55.0  # the mean level of a line in the car with nominal parts


class CoupledCampaign:
    """Builds of a car that is solved as one structure, so that it does not share the form of any model in rnbench.

    Args:
        seed: Draws the vehicle, then each build, and then each run.
        subframe_sensors: Whether each side of each subframe has a triaxial accelerometer, as each knuckle has.
        speeds: The speeds in km/h at which each build is driven. With several, the speed is a condition of the dataset.
        seats: The number of microphones, 1 or 2.

    Attributes:
        parts: The names of the parts. The last one, the rear bump stop, carries nothing.
        freq: The spectral lines in Hz.

    Examples:
        >>> import rnbench
        >>> campaign = rnbench.simulator.CoupledCampaign(seed=0)
        >>> campaign.dataset(range(2))
        sim-coupled: 2 simulated samples of 2 builds, 33 channels, 141 lines from 20 to 300 Hz
        >>> campaign.truth(campaign.scales(build=0)).shape
        (141,)
    """

    parts = tuple(part.name for part in PARTS)
    freq = _LINES_HZ
    default_builds = 16
    default_runs = 1

    def __init__(
        self,
        seed: int = 0,
        *,
        subframe_sensors: bool = False,
        speeds: Sequence[float] = (NOMINAL.speed,),
        seats: int = 1,
    ) -> None:
        if not 1 <= seats <= SEAT_COUNT:
            raise InputError(f"The coupled vehicle has 1 or {SEAT_COUNT} seats with a microphone, and not {seats}.")
        if not len(speeds) or min(speeds) <= 0:
            raise InputError(f"The speeds are {list(speeds)}. Give at least one, in km/h and above 0.")
        self.name = "sim-coupled"
        self.seed = seed
        self.subframe_sensors = subframe_sensors
        self.speeds = tuple(speeds)
        self.targets = [replace(EAR, name=seat) for seat in _SEATS[:seats]]
        self.vehicle = CoupledVehicle.draw(seed)
        # The cabin's pressure has an arbitrary unit. This factor converts it to Pa.
        seat = self.vehicle.transfers(np.ones(len(PARTS)), _GRID_HZ).seats[:, 0]  # the driver's, [grid, sources]
        power = _expected_lines(np.sum(np.abs(seat) ** 2 * self.vehicle.source_psd(_GRID_HZ, NOMINAL), axis=1))
        self._pressure_gain = body.REFERENCE_PRESSURE * 10 ** ((_NOMINAL_LEVEL_DB - 10 * np.log10(power).mean()) / 20)

    def related(self, distance: float = 1.0, seed: int = 0) -> Self:
        """Return a campaign on a related vehicle, such as last year's, with its own builds.

        Args:
            distance: At 1, resonances differ by 2.5 %, mode shapes by a quarter and mean spectra by 2.5 dB. The
                differences grow in proportion.
            seed: Selects the relative.
        """
        relative = copy.copy(self)
        relative.name = f"{self.name}-related"
        relative.seed = derive_seed(self.seed, "relative", seed)
        relative.vehicle = self.vehicle.related(distance, np.random.default_rng(relative.seed))
        return relative

    @property
    def channels(self) -> list[Channel]:
        """The input channels: the accelerations, and then the parts' stiffnesses."""
        bodies = ["knuckle", "subframe"] if self.subframe_sensors else ["knuckle"]
        channels = [
            Channel(f"{side} {axle} {name} {axis}", "acceleration", "dB re 1 µm/s²", part=f"{axle} {name}")
            for name, side, axle, axis in product(bodies, SIDES, AXLES, AXES)
        ]
        for part, axis in product(PARTS, AXES):
            # A part is loaded by the sensors on the bodies that it joins. Without any, an engineer names the nearest.
            loaded_by = [name for name in part.joins if name in bodies] or ["knuckle"]
            points = tuple(f"{part.axle} {name}" for name in loaded_by)
            channels.append(Channel(f"{part.name} {axis}", "stiffness", "dB re 1 N/m", part=part.name, at=points))
        return channels

    def scales(self, build: int) -> Array:
        """Return the scale factor on each part in a build."""
        return random_scales(self.seed, build, len(PARTS))

    def tables(self, scales: Array, freq: Array) -> Array:
        """Return the magnitude of each part's stiffness in N/m, [parts, axes, lines], at frequencies in Hz."""
        at_100_hz = self.vehicle.stiffness[: len(PARTS)] * scales[:, None]
        return np.asarray(at_100_hz[..., None] * np.abs(suspension.rubber_factor(freq)))

    def truth(self, scales: Array, conditions: Conditions = NOMINAL) -> Array:
        """Return the driver's spectrum in dB, [lines], if the parts met their tables and nothing scattered."""
        return np.asarray(self.truths(scales, conditions)[0])

    def truths(self, scales: Array, conditions: Conditions = NOMINAL) -> Array:
        """Return the `truth` at each seat, [seats, lines]."""
        return self._expected_levels(self._transfers(scales), conditions)[-len(self.targets) :]

    def signals(self, build: int, run: int = 0, null: bool = False) -> Array:
        """Return one run's accelerations and then its pressures in SI units, [channels, samples], at the first speed.

        With `null`, the pressures are those of another build.
        """
        return self._drive(self._assemble(build, self.scales(build), null), build, self.speeds[0], run)

    def dataset(self, builds: Iterable[int], runs: int = 1, null: bool = False) -> Dataset:
        """Record so many runs of each build at each speed. With `null`, the targets are those of other builds."""
        return self.measure({build: self.scales(build) for build in builds}, runs, null)

    def measure(self, scales_by_build: dict[int, Array], runs: int = 1, null: bool = False) -> Dataset:
        """Record builds with chosen scale factors, and reduce the signals to levels and cross-spectra."""
        rows = []
        matrices = []
        for build, scales in scales_by_build.items():
            transfers = self._assemble(build, scales, null)
            for speed, run in product(self.speeds, range(runs)):
                rows.append((build, speed, run))
                matrices.append(cross_spectral_matrix(self._drive(transfers, build, speed, run), self.freq))
        levels = np.array([self._in_db(auto_powers(matrix)) for matrix in matrices])
        sensors = np.arange(levels.shape[1] - len(self.targets))
        cross = CrossSpectra.from_matrices(matrices, rows=len(rows), channels=sensors)
        return self._as_dataset(rows, scales_by_build, levels, cross, f"{self.name}-null" if null else self.name)

    def cae(self, variants: int) -> Dataset:
        """Return the spectra of random variants without any scatter or wind, as a finite-element model gives them.

        CAE is computer-aided engineering, and a variant is a build that is only computed. Call this on a `related`
        campaign, because such a model is never the real car.
        """
        scales_by_build = {build: self.scales(build) for build in range(variants)}
        rows = []
        levels = []
        for build, scales in scales_by_build.items():
            transfers = self._transfers(scales)
            for speed in self.speeds:
                rows.append((build, speed, 0))
                levels.append(self._expected_levels(transfers, Conditions(speed, floor=False)))
        return self._as_dataset(rows, scales_by_build, np.array(levels), cross=None, name=f"{self.name}-cae")

    def _transfers(self, scales: Array, specimens: Array | float = 1.0) -> Array:
        """Return the response of each accelerometer and then each seat in SI units, [grid, channels, sources].

        `specimens` is a further factor on the stiffness of each single spring, [springs, axes].
        """
        transfers = self.vehicle.transfers(scales, _GRID_HZ, specimens)
        accelerations = [transfers.knuckles, transfers.subframes] if self.subframe_sensors else [transfers.knuckles]
        return np.hstack([*accelerations, self._pressure_gain * transfers.seats[:, : len(self.targets)]])

    def _assemble(self, build: int, scales: Array, null: bool) -> Array:
        """Fit random specimens of the parts, and return the build's transfer functions, [bins, channels, sources]."""
        rng = np.random.default_rng(derive_seed(self.seed, "assembly", build))
        transfers = self._transfers(scales, rng.lognormal(0, _SPECIMEN_SCATTER, SPRING_SHAPE))
        if null:
            seats = slice(-len(self.targets), None)
            transfers[:, seats] = self._transfers(self.scales(unrelated_build(build)))[:, seats]
        return np.asarray(CubicSpline(_GRID_HZ, transfers)(_BINS.freq))

    def _drive(self, transfers: Array, build: int, speed: float, run: int) -> Array:
        """Draw the signals of one run, [channels, samples], given the result of `_assemble`."""
        rng = np.random.default_rng(derive_seed(self.seed, "run", build, float(speed), run))
        source_psd = self.vehicle.source_psd(_BINS.freq, Conditions(speed).scattered(rng))
        sources = np.sqrt(source_psd) * complex_gaussian(rng, source_psd.shape)
        amplitudes = np.einsum("bcs,bs->cb", transfers, sources)
        accelerations, pressures = np.split(amplitudes, [-len(self.targets)])
        noise = SENSOR_NOISE * np.abs(accelerations) * complex_gaussian(rng, accelerations.shape)
        wind = np.sqrt(body.floor_psd(_BINS.freq)) * complex_gaussian(rng, pressures.shape)
        return _BINS.to_time(np.vstack([accelerations + noise, pressures + wind]))

    def _expected_levels(self, transfers: Array, conditions: Conditions) -> Array:
        """Return the levels of the accelerometers and then the seats, [channels, lines], given the `_transfers`."""
        density = np.einsum("fcs,fs->cf", np.abs(transfers) ** 2, self.vehicle.source_psd(_GRID_HZ, conditions))
        density[-len(self.targets) :] += conditions.floor * body.floor_psd(_GRID_HZ)
        return self._in_db(_expected_lines(density))

    def _in_db(self, power: Array) -> Array:
        """Convert the power of the accelerometers and then the seats, [channels, lines], to levels."""
        reference_acceleration, _label = REFERENCES["acceleration"]
        references = np.full((len(power), 1), reference_acceleration)
        references[-len(self.targets) :] = body.REFERENCE_PRESSURE
        return np.asarray(10 * np.log10(power / references**2))

    def _as_dataset(
        self,
        rows: Sequence[tuple[int, float, int]],
        scales_by_build: dict[int, Array],
        levels: Array,
        cross: CrossSpectra | None,
        name: str,
    ) -> Dataset:
        """Label the levels, [rows, accelerometers + seats, lines], given each row's build, speed and run."""
        accelerations, seats = np.hsplit(levels, [-len(self.targets)])
        tables = np.array([self.tables(scales_by_build[build], self.freq) for build, _, _ in rows])
        X = np.hstack([accelerations, 20 * np.log10(tables).reshape(len(rows), -1, len(self.freq))])
        has_speeds = len(self.speeds) > 1
        # A run's name is "B01-2", or "B01-60-2" with several speeds.
        names = [f"{build_name(build)}-{f'{speed:g}-' * has_speeds}{run + 1}" for build, speed, run in rows]
        return Dataset(
            X.round(DECIMALS),
            seats.round(DECIMALS),
            self.freq,
            group=[build_name(build) for build, _, _ in rows],
            channels=self.channels,
            sample=names,
            target=self.targets,
            cross_spectra=cross,
            conditions={"speed [km/h]": [speed for _, speed, _ in rows]} if has_speeds else None,
            name=name,
            simulated=True,
        )


def _expected_lines(density: Array) -> Array:
    """Return the expected value of Welch's estimate of the power in each line, given a density, [..., grid].

    A line collects the density around it with the weight |W(d)|^2, where d is the distance in line widths. For the Hann
    window, W(d) is proportional to sinc(d) + (sinc(d - 1) + sinc(d + 1)) / 2.
    """
    distance = (_GRID_HZ[:, None] - _LINES_HZ) / _LINE_WIDTH_HZ
    weights = (np.sinc(distance) + (np.sinc(distance - 1) + np.sinc(distance + 1)) / 2) ** 2
    return np.asarray(density @ (weights / weights.sum(axis=0)) * _LINE_WIDTH_HZ)
