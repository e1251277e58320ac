"""Finds the paths' transfers from the training runs' cross-spectra, for all builds or for some of them."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array, Dataset
from rnbench.data.builds import alike_rows
from rnbench.data.covariates import combinations
from rnbench.models.paths.layout import OTHER, Layout, usable
from rnbench.models.paths.posterior import Posterior, Prior
from rnbench.models.paths.transfers import TransferPaths, causes_of_rest, measured_inputs, powers, target_shift

_ROUNDS, _REST_ROUNDS = 3, 40
_AVERAGES = 50  # that a run's cross-spectra are worth: ten seconds in lines of 2 Hz
_WEAK = 0.3  # a blend of sensors with less of their power than this counts for less, as it is mostly noise
_REASSEMBLY = 0.005  # the variance of a transfer from build to build, over its square
_FIRST_REST, _LEAST_REST = 0.05, 1e-4  # of the target's power
_OTHER_PATHS = 0.003  # of a usual path's expected power
_WIDEST_EXPECTATION = 15.0  # dB about that
_GAIN_REACH, _REST_REACH = 20.0, 1.5  # lines
_STEADY_TRIM = 0.01
_MOST_REST_ROWS = 60
_MOST_VALUES = 12_000_000  # rows x lines x sensors x sensors


class Estimation:
    """Holds the evidence of each build, and the prior that all of them bear out.

    `rows` are the training rows that it learns from: those with cross-spectra, or a random choice if they are many.
    """

    def __init__(self, train: Dataset, rows: Array, layout: Layout) -> None:
        assert train.cross is not None
        count = max(2, _MOST_VALUES // (len(train.freq) * len(layout.sensors) ** 2))
        self.layout, self.rows = layout, np.sort(np.random.default_rng(0).permutation(rows)[:count])
        X, self._shift = measured_inputs(train)[self.rows], target_shift(train)[self.rows]
        y = train.y[self.rows] + self._shift
        level, usual = y.mean(axis=0), train.cross.usual(self.rows, layout.sensors)
        gain = gaussian_filter1d(level - X[:, layout.sensors].mean(axis=0), _GAIN_REACH) - level
        self._scaled = TransferPaths.silent(layout, level, gain, usual)
        self._stiffness, self._heard = layout.stiffness(X), 10 ** ((y - level) / 10)
        # Runs of one build share its errors, so their evidence is pooled before it is weighed.
        named = np.unique(train.group[self.rows], return_inverse=True)[1]
        self._build = combinations([named, alike_rows(self._stiffness)], len(y))
        self._first = np.unique(self._build, return_index=True)[1]

        # Each row's cross-spectra of the sensors, and in a last column those with the target.
        sensors = len(layout.sensors)
        self._cross, trusted = np.empty((2, *self._heard.shape, sensors, sensors + 1), dtype=np.complex64)
        for place, (row, size) in enumerate(zip(self.rows, self._scaled.amplitudes(X), strict=True)):
            own = np.dstack([train.cross.between(row, layout.sensors), train.cross.to_target(row, layout.sensors)])
            scale = size[..., None] * np.column_stack([size, np.sqrt(self._heard[place])])[:, None]
            weak = _WEAK * np.linalg.solve(own[..., :-1] + _WEAK * np.eye(sensors), own)
            self._cross[place], trusted[place] = own * scale, (own - weak) * scale

        self._prior, noise = Prior.first(_expected(layout, gain), len(level)), _FIRST_REST * self._heard
        for _ in range(_ROUNDS):
            self._weigh(trusted, noise)
            self._prior = self.posterior.better_prior()
            rest = self._powers(self.posterior.mean)[2]
            noise = (gaussian_filter1d(rest / self._heard, _REST_REACH) * self._heard + rest.mean(axis=0)) / 2
        self._weigh(trusted, noise)

    @classmethod
    def of(cls, train: Dataset) -> Self | None:
        """For samples with one target and no gaps. None if no row has cross-spectra with it."""
        rows, sensors = usable(train)
        return cls(train, rows, Layout.within_limits(train, sensors)) if len(sensors) else None

    @property
    def explained(self) -> float:
        """The share of the target's power that the paths carry, at an average line of the training runs."""
        return float(1 - np.mean(self._powers(self.posterior.mean)[2] / self._heard))

    def transfer(self, without: Array) -> Array:
        """`[lines, paths]`, from all but the builds of these training rows."""
        gram, pull = self._equations(np.unique(self._build[np.isin(self.rows, without)]))
        return Posterior(self._prior, self.gram - gram, self._pull - pull).mean

    def model(self, without: Array | None = None) -> TransferPaths:
        """Fitted on all builds, or on all but those of these training rows."""
        transfer = self.posterior.mean if without is None else self.transfer(without)
        kept = np.flatnonzero(~np.isin(self.rows, [] if without is None else without))
        kept = np.random.default_rng(0).permutation(kept)[:_MOST_REST_ROWS]
        coherent, smeared, rest = self._powers(transfer, kept)
        causes = causes_of_rest(smeared, self._shift[kept])
        model = replace(self._scaled, transfer=transfer, rest=_rest_weights(causes, rest))
        total = coherent + np.sum(model.rest[:, None] * causes, axis=0)
        leaning = model.leaning(self._stiffness[kept], self._cross[kept][..., :-1], total)
        return replace(model, trim=_trim(leaning, 10 * np.log10(self._heard[kept] / total)))

    def _powers(self, transfer: Array, rows: Array | slice = slice(None)) -> tuple[Array, Array, Array]:
        """Each row's `powers`, and that of the target less what the paths carry."""
        stiffness, cross, heard = self._stiffness[rows], self._cross[rows], self._heard[rows]
        coherent, smeared = powers(transfer, stiffness, self.layout.gathering, cross[..., :-1])
        shared = np.vecdot((stiffness * transfer) @ self.layout.gathering, cross[..., -1]).real
        return coherent, smeared, np.maximum(heard - 2 * shared + coherent, _LEAST_REST * heard)

    def _weigh(self, trusted: Array, noise: Array) -> None:
        """Weigh each run by its `noise`. However many runs a build has, its own transfers differ a little."""
        weights, prior = (_AVERAGES / noise).astype(np.float32)[..., None, None], self._prior
        members = (self._build == build for build in range(len(self._first)))
        pooled = np.array([np.sum(trusted[rows] * weights[rows], axis=0) for rows in members])
        variance = (self._stiffness[self._first] * prior.size[:, None]) ** 2 * prior.variance @ self.layout.gathering
        spread = np.eye(len(self.layout.sensors)) + pooled[..., :-1] * _REASSEMBLY * variance[..., None, :]
        self._evidence = np.linalg.solve(spread, pooled)
        self.gram, self._pull = self._equations(np.arange(len(self._first)))
        self.posterior = Posterior(prior, self.gram, self._pull)

    def _equations(self, builds: Array) -> tuple[Array, Array]:
        """The normal equations of these builds."""
        sensor, stiffness = self.layout.sensor, self._stiffness[self._first[builds]].swapaxes(0, 1)
        gram = np.empty((len(stiffness), len(sensor), len(sensor)), dtype=complex)
        for index in range(len(self.layout.sensors)):
            own = np.ascontiguousarray(self._evidence[builds, :, index].swapaxes(0, 1)[..., sensor] * stiffness)
            gram[:, sensor == index] = (stiffness[..., sensor == index].mT @ own.view(float)).view(complex)
        return gram, np.sum(self._evidence[..., -1][builds].swapaxes(0, 1)[..., sensor] * stiffness, axis=1)


def _expected(layout: Layout, gain: Array) -> Array:
    """Each path's share of the power, if the body hears all forces alike: a stiff part that moves much is loud."""
    expected, has_part = np.ones(len(layout.sensor)), layout.has_part
    if has_part.any():
        force = np.mean(20 * np.log10(layout.yielding[has_part]) - gain[layout.sensor[has_part]], axis=1)
        expected[has_part] = 10 ** ((force - np.median(force)).clip(-_WIDEST_EXPECTATION, _WIDEST_EXPECTATION) / 10)
        expected[has_part] /= expected[has_part].mean()
    expected[layout.owner == OTHER] = _OTHER_PATHS
    return np.asarray(expected / expected.sum())


def _trim(leaning: Array, errors: Array) -> Array:
    """The `trim` that best explains `errors[rows, lines]` in dB. One gain serves all lines."""
    centre = leaning.mean(axis=0)
    gain = np.sum((leaning - centre) * errors) / (np.sum((leaning - centre) ** 2) + _STEADY_TRIM)
    offset = gaussian_filter1d(errors.mean(axis=0), _REST_REACH) - gain * centre
    return np.array([offset, np.full_like(offset, gain)])


def _rest_weights(causes: Array, rest: Array) -> Array:
    """Positive weights `[causes, lines]` that explain `rest[rows, lines]` with the least relative error."""
    causes = causes + 1e-30
    weights = rest.mean(axis=0) / causes.mean(axis=1) / len(causes)
    for _ in range(_REST_ROUNDS):
        total = np.sum(shares := weights[:, None] * causes, axis=0)
        pooled = [gaussian_filter1d(np.sum(shares * own / total, axis=1), _REST_REACH) for own in (rest / total, 1)]
        weights = weights * (pooled[0] + 1e-30) / (pooled[1] + 1e-30)
    return np.asarray(weights * np.mean(rest / np.sum(weights[:, None] * causes, axis=0), axis=0))
