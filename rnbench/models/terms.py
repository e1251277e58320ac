"""The fitted form of the baselines and of `auto`: the training mean plus a weighted sum of terms.

A term is one fitted regression, held as plain arrays. It maps centred input spectra to its part of the predicted
spectrum. In the shapes below, a row is one run, a channel is one input spectrum, and a line is one frequency.

Model files store each term under its class name and its field names. So the way of fitting may change freely, but a
term must keep its names and go on computing what it does now. To compute something else, add a term.

`auto` is rnbench's default model, which blends several regressions. The target is the channel to predict, usually a
microphone. `Stored` says how model files hold a field, and `to_state` and `from_state` convert a dataclass to and from
named arrays.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array, Dataset
from rnbench.data.spectra import LOG_POWER_PER_DB
from rnbench.utils.states import Storable, Stored, from_state, to_state

# Saved models depend on both of these values.
# The standard deviation of the Gaussian smoother that separates a spectrum's ripple from its broad shape.
_RIPPLE_WIDTH_LINES = 2.0
# Centred levels are clipped to this before they are converted to powers, which keeps the powers finite.
_MAX_CENTRED_LEVEL_DB = 60


@dataclass(frozen=True)
class Term:
    """One fitted regression in a model's sum."""

    def __call__(self, inputs: Array) -> Array:
        """Return this term's part of the prediction [rows, lines], from centred `inputs` [rows, channels, lines]."""
        raise NotImplementedError


@dataclass(frozen=True)
class Linear(Term):
    """A low-rank linear map from all lines of all channels to all lines: flatten(inputs) @ axes @ weights.

    Attributes:
        axes: The directions onto which the inputs are projected, [channels * lines, directions].
        weights: The coefficients of those projections, [directions, lines].
    """

    axes: Array
    weights: Array

    def __call__(self, inputs: Array) -> Array:
        return np.asarray(flatten(inputs) @ self.axes @ self.weights)


@dataclass(frozen=True)
class PerLine(Term):
    """A linear model for each line, which sees the channels at that line only.

    Attributes:
        weights: The coefficients, [channels, lines].
    """

    weights: Array

    def __call__(self, inputs: Array) -> Array:
        return np.asarray(np.einsum("ncl,cl->nl", inputs, self.weights))


@dataclass(frozen=True)
class Neighbours(Term):
    """The mean target of the k nearest training rows, by Euclidean distance.

    Attributes:
        inputs: The training inputs, [training rows, channels * lines].
        targets: Their centred targets, [training rows, lines].
        count: The number k of neighbours, as a scalar array.
    """

    inputs: Array
    targets: Array
    count: Array

    def __call__(self, inputs: Array) -> Array:
        by_distance = np.argsort(squared_distances(flatten(inputs), self.inputs), axis=1, kind="stable")
        return np.asarray(self.targets[by_distance[:, : int(self.count)]].mean(axis=1))


@dataclass(frozen=True)
class Kernel(Term):
    """A kernel regression: kernel_matrix(inputs * gain, landmarks) @ weights - offset.

    Attributes:
        gain: Scale factors on the inputs, which broadcast to [channels, lines].
        landmarks: The scaled training rows that a new row is compared with, [landmarks, channels * lines].
        width: The width of `kernel_matrix`, as a scalar array.
        weights: The dual coefficients, [landmarks, lines].
        offset: What centres the result over the training rows, [lines].
    """

    gain: Array
    landmarks: Array
    width: Array
    weights: Array
    offset: Array

    def __call__(self, inputs: Array) -> Array:
        similarity = kernel_matrix(flatten(inputs * self.gain), self.landmarks, float(self.width))
        return np.asarray(similarity @ self.weights - self.offset)


@dataclass(frozen=True)
class Smooth(Term):
    """A linear model for each line, of the features that `line_features` returns. `auto/smooth.py` fits it.

    Attributes:
        gain: Scale factors on the inputs, [channels, lines or 1].
        mixing: The matrix that reduces the channels to fewer components, [components, channels].
        rippling: Whether each component's `ripple` is a feature too, [components].
        centre: The training mean of the features, [lines, 1, features].
        level: The intercept, [lines].
        coefficients: The slopes, [lines, features].
    """

    gain: Array
    mixing: Array
    rippling: Array
    centre: Array
    level: Array
    coefficients: Array

    def __call__(self, inputs: Array) -> Array:
        # The features are [lines, rows, features], so the product gives [lines, rows] before it is transposed.
        features = line_features(self.mixing @ (inputs * self.gain), self.rippling) - self.centre
        return np.asarray(self.level + (features @ self.coefficients[..., None])[..., 0].T)


@dataclass(frozen=True)
class PowerSum(Term):
    """The level in dB of an incoherent sum over transfer paths. `auto/power.py` fits it.

        level = 10 log10(sum over parts p and responses r of weights[p, r] stiffness[p]^2 power[r])

    The sum is incoherent because it adds powers and ignores phase. A part is a component such as a bush.
    A response is a measured input, such as an acceleration. Index 0 of the parts and of the responses is a constant.

    Attributes:
        parts: Weights that average each part's stiffness channels, [1 + parts, channels].
        responses: Weights that select each response's channel, [1 + responses, channels].
        weights: The positive weight of each path, [lines, 1 + parts, 1 + responses].
    """

    parts: Array
    responses: Array
    weights: Array

    def __call__(self, inputs: Array) -> Array:
        part_powers = powers_of_mean_levels(inputs, self.parts)
        response_powers = powers_of_mean_levels(inputs, self.responses)
        return np.asarray(10 * np.log10(total_power(self.weights, part_powers, response_powers).T))


WeightedTerms = tuple[tuple[float, Term], ...]


def _write_terms(terms: WeightedTerms) -> dict[str, Array]:
    """Store each term's weight as "index/ClassName", and its arrays as "index.field"."""
    state = {}
    for index, (weight, term) in enumerate(terms):
        state[f"{index}/{type(term).__name__}"] = np.array(weight)
        state |= {f"{index}.{key}": array for key, array in to_state(term).items()}
    return state


def _read_terms(state: Mapping[str, Array]) -> WeightedTerms:
    """Rebuild the terms that `_write_terms` stored."""
    term_classes = {term_class.__name__: term_class for term_class in Term.__subclasses__()}
    terms = []
    for weight_key in sorted(key for key in state if "/" in key):
        index, _, class_name = weight_key.partition("/")
        prefix = f"{index}."
        arrays = {key.removeprefix(prefix): array for key, array in state.items() if key.startswith(prefix)}
        terms.append((float(state[weight_key]), from_state(term_classes[class_name], arrays)))
    return tuple(terms)


@dataclass(frozen=True)
class AdditiveModel(Storable):
    """An additive model: prediction = level + sum of weight * term((X - centre) * gain).

    Attributes:
        centre: What is subtracted from the inputs. It broadcasts to [channels, lines].
        gain: Scale factors on the centred inputs. They broadcast to [channels, lines].
        level: The training mean of the target, [lines].
        terms: Pairs of a weight and a term. Without any, the model predicts the training mean.
    """

    centre: Array
    gain: Array
    level: Array
    terms: Annotated[WeightedTerms, Stored("", write=_write_terms, read=_read_terms)] = ()

    def predict(self, samples: Dataset) -> Array:
        """Return the target's spectra in its own unit, [rows, lines]."""
        inputs = (samples.X - self.centre) * self.gain
        prediction = np.tile(self.level, (len(inputs), 1))
        for weight, term in self.terms:
            prediction = prediction + weight * term(inputs)
        return prediction


def flatten(inputs: Array) -> Array:
    """Reshape [rows, channels, lines] to [rows, channels * lines]."""
    return inputs.reshape(len(inputs), -1)


def squared_distances(a: Array, b: Array) -> Array:
    """Return the squared Euclidean distance of each row of `a` [m, d] from each row of `b` [n, d], as [m, n]."""
    return np.asarray(np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * (a @ b.T))


def kernel_matrix(rows: Array, landmarks: Array, width: float) -> Array:
    """Return the RBF kernel exp(-|row - landmark|^2 / width), [rows, landmarks].

    An infinite width stands for the linear kernel, row @ landmark.
    """
    if np.isinf(width):
        return np.asarray(rows @ landmarks.T)
    return np.asarray(np.exp(-squared_distances(rows, landmarks) / width))


def ripple(spectra: Array) -> Array:
    """Return the fine structure of `spectra` [..., lines]: each spectrum minus its smoothed version."""
    return np.asarray(spectra - gaussian_filter1d(spectra, _RIPPLE_WIDTH_LINES))


def line_features(components: Array, has_ripple: Array) -> Array:
    """Return the features of a `Smooth` term: all components, and then the ripple of some of them.

    Args:
        components: The scaled and reduced inputs, [rows, components, lines].
        has_ripple: Whether each component's ripple is a feature, [components].

    Returns:
        The features, [lines, rows, features].
    """
    features = np.hstack([components, ripple(components[:, has_ripple])])
    return np.ascontiguousarray(features.transpose(2, 0, 1))


def powers_of_mean_levels(levels: Array, averaging: Array) -> Array:
    """Average groups of channels in dB, and convert each mean level to a power, 10^(level / 10).

    Args:
        levels: Centred levels in dB, [rows, channels, lines].
        averaging: The weight of each channel in each group, [groups, channels].

    Returns:
        The powers, [lines, groups, rows].
    """
    mean_levels = (averaging @ levels).clip(-_MAX_CENTRED_LEVEL_DB, _MAX_CENTRED_LEVEL_DB)
    # `LOG_POWER_PER_DB` is ln(10) / 10.
    return np.ascontiguousarray(np.exp(mean_levels * LOG_POWER_PER_DB).T)


def total_power(weights: Array, part_powers: Array, response_powers: Array) -> Array:
    """Return the sum over the paths of a `PowerSum`, [lines, rows], from the results of `powers_of_mean_levels`."""
    # Here l is the line, p the part and r the row. The matrix product has already summed over the responses.
    return np.asarray(np.einsum("lpr,lpr->lr", weights @ response_powers, part_powers))
