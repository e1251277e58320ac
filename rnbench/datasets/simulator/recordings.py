"""Simulates runs as time signals, on a car that differs from its drawings as a real one does.

This gives the presets "paths" and "hostile". The tolerances are engineering judgement.

A build is one prototype, and a run is one drive of it. A knuckle carries a wheel, and each part joins a knuckle to the
body. The bins are the excited frequencies of an FFT over the whole run. The lines are the coarser frequencies of the
dataset's spectra. A signal's amplitudes in the bins are scaled so that their squared magnitude is its power spectral
density.

From the base class `Campaign` come `scales`, a build's scale factor on each part's stiffness (all 1 in the nominal
car), and `truth`, the level in dB at the ear without measurement scatter. Its `_fine_freq` divides each line into steps
of 0.5 Hz. `Conditions` say how a run is driven, such as its speed and the road's roughness. The floor is the airborne
and wind noise, which is called wind here.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.data.unit_labels import REFERENCES
from rnbench.datasets.simulator import body, source, suspension
from rnbench.datasets.simulator.campaign import DECIMALS, NOMINAL, Campaign, unrelated_build
from rnbench.datasets.simulator.random_signals import (
    DURATION,
    SAMPLE_RATE,
    SENSOR_NOISE,
    Bins,
    auto_powers,
    complex_gaussian,
    cross_spectral_matrix,
)
from rnbench.datasets.simulator.source import Conditions
from rnbench.datasets.simulator.vehicle import AXES, AXLES, PART_AXLE, PARTS, SIDES
from rnbench.utils.digests import derive_seed

_BINS = Bins(5.0, 400.0)

# Standard deviations of what is drawn anew for each build. All but the tilt are relative.
_STIFFNESS_SCATTER = 0.05  # of each specimen along each axis, for a supplier's tolerance of 15 %
_JOINT_SCATTER = 0.03  # of each path's complex transfer function, after its bolts have been undone and tightened
_CABIN_TUNING_SCATTER = 0.002  # of the cabin's modal frequencies, for one degree of air temperature
_SENSOR_TILT_SCATTER = np.radians(2)  # of a sensor that is mounted again
_SENSOR_GAIN_SCATTER = 0.01

# The preset "hostile".
_SOFTENING_EXPONENT = -0.18  # Filled rubber loses a third of its stiffness at ten times the amplitude.
_SOFTENING_WINDOW = 0.05  # s, over which the rubber responds to that amplitude
_ROAD_PATCH_SCATTER_DB = 3.0  # the standard deviation from second to second
_WIND_SCATTER_DB = 1.5  # the standard deviation from run to run


class _Assembly(NamedTuple):
    """What one build is really like. The first two arrays are complex, [sides, parts, axes, bins].

    The stiffness is in N/m. The noise transfer function is the pressure at the ear for a force on the body, in Pa/N.
    """

    stiffness: Array
    noise_transfer: Array
    sensor_axes: Array  # [sides, axles, sensor axes, vehicle axes]


class _RunSignals(NamedTuple):
    accelerations: Array  # m/s², [channels, samples], with the channels ordered by side, axle and axis
    pressure_by_part: Array  # Pa at the ear, [parts, samples]
    wind: Array  # Pa at the ear, [samples]


class Recordings(Campaign):
    """A campaign whose builds are driven over a random road for ten seconds.

    In the preset "hostile", the parts soften with amplitude, the road is patchy, the wind is as loud as the
    structure-borne noise, and one side has no sensors.
    """

    def __init__(self, preset: str = "paths", seed: int = 0) -> None:
        super().__init__(preset, seed)
        self.is_hostile = preset == "hostile"
        self._wind_psd = body.floor_psd(_BINS.freq)
        if self.is_hostile:
            # Scale the wind so that, at the median line, it has the power of the nominal car's noise without wind.
            structure_borne = 10 ** (self.truth(np.ones(len(PARTS)), replace(NOMINAL, floor=False)) / 10)
            usual_wind = self._power_in_lines(body.floor_psd(self._fine_freq)) / body.REFERENCE_PRESSURE**2
            self._wind_psd = self._wind_psd * np.median(structure_borne / usual_wind)

    def signals(self, build: int, run: int = 0, null: bool = False) -> Array:
        """Return the knuckles' accelerations and then the pressure at the ear, in SI units, [channels, samples].

        With `null`, the pressure is that of another build, so that the accelerations say nothing about it.
        """
        signals = self._drive(build, run)
        heard = self._drive(unrelated_build(build), run) if null else signals
        return np.vstack([signals.accelerations, heard.pressure_by_part.sum(axis=0) + heard.wind])

    def true_contributions(self, build: int, run: int = 0) -> Array:
        """Return the level in dB at the ear from each part alone, and then from the wind alone, [parts + 1, lines]."""
        signals = self._drive(build, run)
        matrix = cross_spectral_matrix(np.vstack([signals.pressure_by_part, signals.wind]), self.freq)
        return np.asarray(10 * np.log10(auto_powers(matrix) / body.REFERENCE_PRESSURE**2))

    def dataset(self, builds: Iterable[int], runs: int = 1, null: bool = False) -> Dataset:
        """Record so many runs of each build, and reduce them to levels and cross-spectra as for measured signals."""
        rows = list(product(builds, range(runs)))
        matrices = [cross_spectral_matrix(self.signals(build, run, null), self.freq) for build, run in rows]
        levels = 10 * np.log10([auto_powers(matrix) for matrix in matrices])  # [runs, accelerometers + 1, lines]
        reference_acceleration, _label = REFERENCES["acceleration"]
        knuckles = levels[:, :-1] - 20 * np.log10(reference_acceleration)
        ear = levels[:, -1] - 20 * np.log10(body.REFERENCE_PRESSURE)
        # A part's table is its stiffness against frequency, [parts, axes, lines] for each run. It holds the stiffness
        # that was ordered, and not that of the specimen that was fitted.
        tables = [self.tables(self.scales(build), self.freq) for build, _ in rows]
        # The inputs in dB, [runs, channels, lines]: the accelerations, and then each part's stiffness along each axis.
        X = np.hstack([knuckles, 20 * np.log10(tables).reshape(len(rows), -1, len(self.freq))])
        cross = CrossSpectra.from_matrices(matrices, rows=len(rows), channels=np.arange(knuckles.shape[1]))
        return self._as_dataset(rows, X.round(DECIMALS), ear.round(DECIMALS), null, cross)

    def _assemble(self, build: int) -> _Assembly:
        """Draw the tolerances of one build, which are the same in all its runs."""
        rng = np.random.default_rng(derive_seed(self.seed, "assembly", build))
        path_shape = (len(SIDES), len(PARTS), len(AXES), 1)
        stiffness = suspension.part_stiffness(self.scales(build), _BINS.freq)
        stiffness = stiffness * rng.lognormal(0, _STIFFNESS_SCATTER, path_shape)
        cabin = replace(self.vehicle.cabin, freq=self.vehicle.cabin.freq * rng.normal(1, _CABIN_TUNING_SCATTER))
        noise_transfer = body.noise_transfer(replace(self.vehicle, cabin=cabin), _BINS.freq)
        # A small rotation by the vector r turns an axis e into e + r x e.
        sensor_shape = (len(SIDES), len(AXLES), len(AXES))
        rotations = rng.normal(0, _SENSOR_TILT_SCATTER, sensor_shape)
        tilted_axes = np.eye(len(AXES)) + np.cross(rotations[:, :, None], np.eye(len(AXES)))
        sensor_axes = tilted_axes * rng.normal(1, _SENSOR_GAIN_SCATTER, sensor_shape)[..., None]
        noise_transfer = noise_transfer * (1 + _JOINT_SCATTER * complex_gaussian(rng, path_shape))
        return _Assembly(stiffness, noise_transfer, sensor_axes)

    def _drive(self, build: int, run: int) -> _RunSignals:
        rng = np.random.default_rng(derive_seed(self.seed, "run", build, run))
        conditions = NOMINAL.scattered(rng)
        assembly = self._assemble(build)
        road = self._draw_road(conditions, rng)
        tyre_force = source.blocked_force(self.vehicle.tyre, self.vehicle.cavity_freq, _BINS.freq, conditions)
        # Each side's response to a metre of road height is multiplied by its road. This gives the knuckles'
        # displacement, [sides, axles, axes, bins], and the forces on the body, [sides, parts, axes, bins].
        by_side = [suspension.respond(self.vehicle, side, tyre_force, _BINS.freq) for side in assembly.stiffness]
        displacement = np.array([motion for motion, _ in by_side]) * road[:, :, None]
        forces = np.array([force for _, force in by_side]) * road[:, PART_AXLE, None]
        wind = complex_gaussian(rng, _BINS.freq.shape) * np.sqrt(self._wind_psd)
        if self.is_hostile:
            forces = _BINS.from_time(_BINS.to_time(forces) * self._softening(displacement)[:, PART_AXLE])
            wind *= 10 ** (rng.normal(0, _WIND_SCATTER_DB) / 20)
        accelerations = assembly.sensor_axes @ displacement * -((2 * np.pi * _BINS.freq) ** 2)
        accelerations = accelerations[: len(self.preset.sides)].reshape(-1, len(_BINS.freq))
        accelerations += SENSOR_NOISE * np.abs(accelerations) * complex_gaussian(rng, accelerations.shape)
        pressure_by_part = (assembly.noise_transfer * forces).sum(axis=(0, 2))  # over the sides and the axes
        return _RunSignals(_BINS.to_time(accelerations), _BINS.to_time(pressure_by_part), _BINS.to_time(wind))

    def _draw_road(self, conditions: Conditions, rng: np.random.Generator) -> Array:
        """Draw the complex amplitudes of the road's height under each wheel, [sides, axles, bins]."""
        # There are two independent sources on each side, as many as axles: the road under the front wheel, and the part
        # of the road under the rear wheel that is not coherent with it.
        front, independent = complex_gaussian(rng, (len(AXLES), len(SIDES), len(_BINS.freq)))
        coherency = source.rear_coherence(_BINS.freq, conditions)
        rear = coherency * front + np.sqrt(1 - np.abs(coherency) ** 2) * independent
        road = np.stack([front, rear], axis=1) * np.sqrt(source.road_psd(_BINS.freq, conditions))
        if not self.is_hostile:
            return np.asarray(road)
        times = np.arange(SAMPLE_RATE * DURATION) / SAMPLE_RATE
        patch_levels = np.interp(times, range(DURATION), rng.normal(0, _ROAD_PATCH_SCATTER_DB, DURATION))
        return _BINS.from_time(_BINS.to_time(road) * 10 ** (patch_levels / 20))

    def _softening(self, displacement: Array) -> Array:
        """Return the factor on the parts' forces at each moment, [sides, axles, axes, samples].

        It is the knuckle's running RMS displacement, relative to that of the nominal car, to a negative power.
        """
        from scipy.ndimage import uniform_filter1d

        nominal_stiffness = suspension.part_stiffness(np.ones(len(PARTS)), _BINS.freq)
        tyre_force = source.blocked_force(self.vehicle.tyre, self.vehicle.cavity_freq, _BINS.freq, NOMINAL)
        nominal_response, _ = suspension.respond(self.vehicle, nominal_stiffness, tyre_force, _BINS.freq)
        # The integral of the power spectral density, [axles, axes]. A bin is 1 / DURATION Hz wide.
        nominal_mean_square = np.abs(nominal_response) ** 2 @ source.road_psd(_BINS.freq, NOMINAL) / DURATION
        window = round(_SOFTENING_WINDOW * SAMPLE_RATE)
        mean_square = uniform_filter1d(_BINS.to_time(displacement) ** 2, window, mode="wrap")
        # The exponent is halved because it applies to the RMS, and these are mean squares.
        return np.asarray((mean_square / nominal_mean_square[..., None]) ** (_SOFTENING_EXPONENT / 2))
