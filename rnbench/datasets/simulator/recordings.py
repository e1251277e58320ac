"""Runs as time signals, from a car that differs from its drawings as a real one does."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.data.unit_labels import REFERENCES
from rnbench.datasets.simulator import body, source, suspension
from rnbench.datasets.simulator.campaign import NOMINAL, Campaign
from rnbench.datasets.simulator.presets import EAR
from rnbench.datasets.simulator.vehicle import AXES, AXLES, PART_AXLE, PARTS, SIDES
from rnbench.io.campaign.cross_power import of_signals
from rnbench.utils.digests import derive

RATE, SECONDS = 1024, 10
_DRIVEN = (5.0, 400.0)  # Hz
# Standard deviations, drawn anew for each build.
_OFF_TABLE = 0.05  # of each specimen's stiffness along each axis: a supplier's tolerance of 15 %
_JOINTS = 0.03  # of each path's complex transfer, once its bolts have been undone and tightened
_CABIN_TUNING = 0.002  # of the cabin's modes: a degree of air temperature
_TILT, _SENSITIVITY = np.radians(2), 0.01  # of a sensor that is mounted again
_SENSOR_NOISE = 10 ** (-30 / 20)  # of each channel's amplitude at every frequency
# The hostile setting.
_SOFTENING = -0.18  # filled rubber loses a third of its stiffness for ten times the amplitude
_MEMORY = 0.05  # s, over which it feels that amplitude
_PATCHES, _GUSTS = 3.0, 1.5  # dB: how the road changes from second to second, and the wind from run to run


class Recordings(Campaign):
    """The presets `paths` and `hostile`: the physics of a `Campaign`, driven over a random road for ten seconds.

    In `hostile` the parts soften with amplitude, the wind is as loud as the structure, and one side has no sensors.
    """

    def __init__(self, preset: str = "paths", seed: int = 0) -> None:
        super().__init__(preset, seed)
        self.is_hostile = preset == "hostile"
        bins = np.fft.rfftfreq(RATE * SECONDS, 1 / RATE)
        self._driven = (_DRIVEN[0] <= bins) & (bins <= _DRIVEN[1])
        self._bins, self._wind = bins[self._driven], body.floor_psd(bins[self._driven])
        if self.is_hostile:
            structure = 10 ** (self.truth(np.ones(len(PARTS)), replace(NOMINAL, floor=False)) / 10)
            floor = self._in_lines(body.floor_psd(self._fine)) / body.REFERENCE_PRESSURE**2
            self._wind = self._wind * np.median(structure / floor)

    def signals(self, build: int, run: int = 0, null: bool = False) -> Array:
        """The knuckles' accelerations and then the pressure at the ear, in SI units: `[channels, samples]`.

        With `null`, the ear is that of some other build.
        """
        knuckles, parts, wind = self._drive(build, run)
        if null:
            _, parts, wind = self._drive(-1 - build, run)
        return np.vstack([knuckles, parts.sum(axis=0) + wind])

    def true_contributions(self, build: int, run: int = 0) -> Array:
        """The level that each part alone, and then the wind alone, makes at the ear in a run: `[parts + 1, lines]`."""
        alone = np.vstack(self._drive(build, run)[1:])
        return np.asarray(10 * np.log10(_powers(self._cross_power(alone)) / body.REFERENCE_PRESSURE**2))

    def dataset(self, builds: Iterable[int], runs: int = 1, null: bool = False) -> Dataset:
        samples = list(product(builds, range(runs)))
        matrices = [self._cross_power(self.signals(build, run, null)) for build, run in samples]
        *knuckles, ear = 10 * np.log10([_powers(own) for own in matrices]).swapaxes(0, 1)
        knuckles = np.stack(knuckles, axis=1) - 20 * np.log10(REFERENCES["acceleration"][0])
        tables = [np.abs(suspension.part_stiffness(self.scales(build), self.freq)) for build, _ in samples]
        return Dataset(
            np.hstack([knuckles, 20 * np.log10(tables).reshape(len(samples), -1, len(self.freq))]).round(3),
            (ear - 20 * np.log10(body.REFERENCE_PRESSURE)).round(3),
            self.freq,
            [f"B{build + 1:02}" for build, _ in samples],
            channels=self.preset.channels,
            sample=[f"B{build + 1:02}-{run + 1}" for build, run in samples],
            target=EAR,
            cross_spectra=CrossSpectra.of(matrices, len(samples), np.arange(knuckles.shape[1])),
            name=f"{self.name}-null" if null else self.name,
            simulated=True,
        )

    def _cross_power(self, signals: Array) -> Array:
        return of_signals(list(signals), [RATE] * len(signals), self.freq)

    def _assembled(self, build: int) -> tuple[Array, Array, Array]:
        """A build's true stiffnesses and noise transfers, both `[sides, parts, axes, bins]`, and its sensors' axes."""
        rng, paths = np.random.default_rng(derive(self.seed, "assembly", build)), (len(SIDES), len(PARTS), len(AXES), 1)
        stiffness = suspension.part_stiffness(self.scales(build), self._bins) * rng.lognormal(0, _OFF_TABLE, paths)
        cabin = replace(self.vehicle.cabin, freq=self.vehicle.cabin.freq * rng.normal(1, _CABIN_TUNING))
        transfer = body.noise_transfer(replace(self.vehicle, cabin=cabin), self._bins)
        sensors = (len(SIDES), len(AXLES), len(AXES))
        turned = np.eye(len(AXES)) + np.cross(rng.normal(0, _TILT, sensors)[:, :, None], np.eye(len(AXES)))
        axes = turned * rng.normal(1, _SENSITIVITY, sensors)[..., None]
        return stiffness, transfer * (1 + _JOINTS * _gaussian(rng, paths)), axes

    def _drive(self, build: int, run: int) -> tuple[Array, Array, Array]:
        """The signals of the sensors `[channels, samples]`, of each part at the ear, and of the wind there."""
        rng, bins = np.random.default_rng(derive(self.seed, "run", build, run)), self._bins
        conditions, (stiffness, transfer, axes) = NOMINAL.scattered(rng), self._assembled(build)
        front, new = _gaussian(rng, (len(AXLES), len(SIDES), len(bins)))
        shared = source.rear_coherence(bins, conditions)
        road = np.stack([front, shared * front + np.sqrt(1 - np.abs(shared) ** 2) * new], axis=1)
        road = road * np.sqrt(source.road_psd(bins, conditions))
        if self.is_hostile:
            patches = np.interp(np.arange(RATE * SECONDS) / RATE, range(SECONDS), rng.normal(0, _PATCHES, SECONDS))
            road = self._in_bins(self._in_time(road) * 10 ** (patches / 20))
        force = source.blocked_force(self.vehicle, bins, conditions)
        responses = [suspension.respond(self.vehicle, own, force, bins) for own in stiffness]
        motion, forces = (np.array(each) for each in zip(*responses, strict=True))
        motion, forces = motion * road[:, :, None], forces * road[:, PART_AXLE, None]
        wind = _gaussian(rng, bins.shape) * np.sqrt(self._wind)
        if self.is_hostile:
            forces = self._in_bins(self._in_time(forces) * self._softened(motion)[:, PART_AXLE])
            wind *= 10 ** (rng.normal(0, _GUSTS) / 20)
        sensed = (axes @ motion * -((2 * np.pi * bins) ** 2))[: len(self.preset.sides)].reshape(-1, len(bins))
        sensed += _SENSOR_NOISE * np.abs(sensed) * _gaussian(rng, sensed.shape)
        return self._in_time(sensed), self._in_time((transfer * forces).sum(axis=(0, 2))), self._in_time(wind)

    def _softened(self, motion: Array) -> Array:
        """The factor on the parts' forces at each moment, from how far the knuckles move beside their usual."""
        from scipy.ndimage import uniform_filter1d

        nominal = suspension.part_stiffness(np.ones(len(PARTS)), self._bins)
        force = source.blocked_force(self.vehicle, self._bins, NOMINAL)
        receptance = suspension.respond(self.vehicle, nominal, force, self._bins)[0]
        usual = np.abs(receptance) ** 2 @ source.road_psd(self._bins, NOMINAL) / SECONDS
        felt = uniform_filter1d(self._in_time(motion) ** 2, round(_MEMORY * RATE), mode="wrap")
        return np.asarray((felt / usual[..., None]) ** (_SOFTENING / 2))

    def _in_time(self, amplitudes: Array) -> Array:
        """Signals whose power per hertz is the squared size of `amplitudes[..., bins]`."""
        full = np.zeros((*amplitudes.shape[:-1], len(self._driven)), dtype=complex)
        full[..., self._driven] = amplitudes
        return np.asarray(np.fft.irfft(full, norm="ortho") * np.sqrt(RATE / 2))

    def _in_bins(self, signals: Array) -> Array:
        return np.asarray(np.fft.rfft(signals, norm="ortho")[..., self._driven] / np.sqrt(RATE / 2))


def _gaussian(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Complex, with a mean power of one."""
    return np.asarray((rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2))


def _powers(matrices: Array) -> Array:
    return np.asarray(matrices.diagonal(axis1=1, axis2=2).real.T)
