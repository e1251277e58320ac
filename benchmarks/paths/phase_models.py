"""Experimental ways to predict the ear from cross-spectra, which `phase.py` compares with the shipped models.

Each takes the training runs and the test runs, with one run of each build, and returns dB, [test runs, lines].
Their constants were chosen on the coupled cars with the seeds 0 to 2.

`auto` is the recommended model, and `paths` is transfer path analysis with the parts' stiffnesses. A part's tables are
the input channels with `is_design` set: its stiffness in dB along each axis. Its `at` names the measurement points
whose motion loads it. A transmissibility h gives the sound at the ear as a weighted sum of the sensors' signals.
"""

from itertools import combinations

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench import Channel, Dataset
from rnbench.data.measurement_points import is_at
from rnbench.models.auto import auto
from rnbench.models.paths import paths

VIRTUAL_SOURCES = 6
# The settings of the Gaussian process. Its powers are relative to the mean training level of each channel.
AVERAGES_PER_RUN = 300  # the weight of a run against the prior
LENGTH_SCALE_DB = 20.0  # of the kernel, in a part's stiffness
REASSEMBLY_VARIANCE = 0.003  # of one build's transfers, relative to their prior variance
ITERATIONS = 3
SMOOTHING_WIDTH_LINES = 1.0


def _part_levels(dataset: Dataset) -> dict[str, np.ndarray]:
    """Return each part's stiffness in dB as the mean of its tables, [runs, lines]."""
    part_of_channel = np.array([channel.part if channel.is_design else "" for channel in dataset.channels])
    return {part: dataset.X[:, part_of_channel == part].mean(axis=1) for part in dict.fromkeys(part_of_channel) if part}


def _points_by_part(dataset: Dataset) -> dict[str, tuple[str, ...]]:
    return {channel.part: channel.at for channel in dataset.channels if channel.is_design}


def _cross_spectra(dataset: Dataset, reference_levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sensors' cross-spectra [lines, runs, sensors, sensors] and amplitudes [lines, runs, sensors].

    Both are relative to the `reference_levels` in dB, [sensors, lines].
    """
    sensors = dataset.cross.channels
    amplitudes = 10 ** ((dataset.X[:, sensors] - reference_levels) / 20).transpose(2, 0, 1)
    coherency = np.stack([dataset.cross.coherency_matrix(run, sensors) for run in range(len(dataset))], axis=1)
    return coherency * amplitudes[..., None] * amplitudes[..., None, :], amplitudes


def _with_channels(dataset: Dataset, channels: list[Channel], levels: np.ndarray) -> Dataset:
    return dataset.rebuild(X=np.hstack([dataset.X, levels]), channels=[*dataset.channels, *channels])


def series_paths(train: Dataset, test: Dataset) -> np.ndarray:
    """Fit `paths` with one more part for each bushing and subframe mount in series, of stiffness k1 k2 / (k1 + k2)."""

    def with_series_parts(dataset: Dataset) -> Dataset:
        levels = _part_levels(dataset)
        points = _points_by_part(dataset)
        channels = []
        tables = []
        for bushing, mount in combinations(levels, 2):
            if "bushing" in bushing and mount == f"{bushing.split()[0]} subframe mount":
                name = f"{bushing} in series"
                channels.append(Channel(name, "stiffness", "dB re 1 N/m", name, points[bushing]))
                # A subframe has two mounts for each bushing.
                tables.append(-20 * np.log10(10 ** (-levels[bushing] / 20) + 10 ** (-levels[mount] / 20) / 2))
        return _with_channels(dataset, channels, np.stack(tables, axis=1))

    return paths(with_series_parts(train)).predict(with_series_parts(test))


def virtual_sources(train: Dataset, test: Dataset) -> np.ndarray:
    """Fit `auto` on levels, with further inputs: the powers of virtual sources, and the coherent output power.

    The virtual sources are the leading eigenvectors of the mean cross-spectral matrix S at each line. The coherent
    output power is h^H S h, with the transmissibility h that ridge regression finds for all training runs together.
    """
    sensors = train.cross.channels
    reference_levels = train.X[:, sensors].mean(axis=0)
    motion, amplitudes = _cross_spectra(train, reference_levels)
    _, eigenvectors = np.linalg.eigh(motion.mean(axis=1))
    with_target = _with_target(train, amplitudes).mean(axis=1)
    # The ridge penalty of 0.1 is relative to a sensor's mean power, which is about 1.
    transmissibility = np.linalg.solve(motion.mean(axis=1) + 0.1 * np.eye(len(sensors)), with_target[..., None])
    directions = np.dstack([eigenvectors[..., -VIRTUAL_SOURCES:], transmissibility])
    channels = [
        Channel(f"virtual source {index}", "acceleration", "dB re 1 µm/s²") for index in range(VIRTUAL_SOURCES + 1)
    ]

    def with_virtual_sources(dataset: Dataset) -> Dataset:
        run_motion, _ = _cross_spectra(dataset, reference_levels)
        powers = np.einsum("lsv,lrst,ltv->rvl", directions.conj(), run_motion, directions, optimize=True).real
        levels = 10 * np.log10(powers) + reference_levels.mean(axis=0)
        return _with_channels(dataset.without_cross_spectra(), channels, levels)

    return auto(with_virtual_sources(train)).predict(with_virtual_sources(test))


def _with_target(train: Dataset, amplitudes: np.ndarray) -> np.ndarray:
    """Return the cross-spectra of the sensors with the ear, relative to its mean level, [lines, runs, sensors]."""
    coherency = np.stack([train.cross.target_coherency(run, train.cross.channels) for run in range(len(train))], axis=1)
    return coherency * amplitudes * 10 ** ((train.y - train.y.mean(axis=0)).T[..., None] / 20)


def _kernels(train: Dataset, test: Dataset) -> np.ndarray:
    """Return each sensor's RBF kernel over the parts on its axle, [sensors, runs, runs], training runs first."""
    train_levels = _part_levels(train)
    test_levels = _part_levels(test)
    points = _points_by_part(train)
    kernels = []
    for sensor in train.cross.channels:
        # A part's name starts with its axle. A sensor that loads no part gets the parts of both axles.
        axles = {part.split()[0] for part in points if is_at(train.channels[sensor], points[part])}
        parts = [part for part in points if not axles or part.split()[0] in axles]
        levels = np.array([np.vstack([train_levels[part], test_levels[part]]).mean(axis=1) for part in parts])
        squared_distance = np.sum((levels[:, None] - levels[..., None]) ** 2, axis=0)
        kernels.append(np.exp(-squared_distance / (2 * LENGTH_SCALE_DB**2)))
    return np.array(kernels) + REASSEMBLY_VARIANCE * np.eye(len(train) + len(test))


def gaussian_process_otpa(train: Dataset, test: Dataset) -> np.ndarray:
    """Fit a transmissibility that is a Gaussian process over the parts' stiffness, separately at each line.

    It assumes no form for how the parts act, so it can follow parts in series. With the prior covariance K of all
    builds' transmissibilities, and each build's cross-spectra S and s divided by its noise, the posterior mean is
    h = K (I + S K)^-1 s. The prediction is h^H S h, plus the mean residual power. The noise and each sensor's prior
    variance are updated in turn.
    """
    reference_levels = train.X[:, train.cross.channels].mean(axis=0)
    motion, amplitudes = _cross_spectra(train, reference_levels)
    test_motion, _ = _cross_spectra(test, reference_levels)
    with_target = _with_target(train, amplitudes)
    target_power = 10 ** ((train.y - train.y.mean(axis=0)).T / 10)
    lines, runs, sensors = with_target.shape
    kernels = _kernels(train, test)[..., :runs]

    def power(transmissibility: np.ndarray, cross_spectra: np.ndarray) -> np.ndarray:
        return np.vecdot(transmissibility, (cross_spectra @ transmissibility[..., None])[..., 0]).real

    # These are starting values, for the prior variance of each sensor's h and for the power that h does not explain.
    variance = np.full((lines, sensors), 1 / sensors)
    noise = 0.1 * target_power  # [lines, runs]
    for _ in range(ITERATIONS):
        weights = AVERAGES_PER_RUN / noise[..., None]
        coefficients = np.empty_like(with_target)
        for line in range(lines):
            weighted_motion = motion[line] * weights[line, ..., None] * variance[line]
            system = np.einsum("aij,jab->aibj", weighted_motion, kernels[:, :runs]).reshape(runs * sensors, -1)
            right_hand_side = (with_target[line] * weights[line]).ravel()
            coefficients[line] = np.linalg.solve(system + np.eye(len(system)), right_hand_side).reshape(runs, sensors)
        transmissibility = np.einsum("jab,lbj->laj", kernels, coefficients) * variance[:, None]
        fitted = transmissibility[:, :runs]
        residual = target_power - 2 * np.vecdot(fitted, with_target).real + power(fitted, motion)
        noise = gaussian_filter1d(residual / target_power, SMOOTHING_WIDTH_LINES, axis=0) * target_power
        mean_square = gaussian_filter1d(np.mean(np.abs(fitted) ** 2, axis=1), SMOOTHING_WIDTH_LINES, axis=0)
        variance = mean_square + 0.1 * mean_square.mean(axis=1, keepdims=True)

    residual_power = np.exp(np.log(residual).mean(axis=1, keepdims=True))
    # This removes the mean error in dB of the training runs, [lines].
    offset_db = 10 * np.log10(target_power / (power(fitted, motion) + residual_power)).mean(axis=1)
    predicted_power = power(transmissibility[:, runs:], test_motion) + residual_power
    return train.y.mean(axis=0) + offset_db + 10 * np.log10(predicted_power).T
