"""What the numbers of a dataset mean: its channels and their units, its spectral lines, bands and covariates.

A channel is one spectrum of a run. A target is a response channel that is to be predicted, such as a microphone.
A covariate is one value for each run, such as the speed. A fitted model keeps the `Schema` of its training data.

A build is one configuration of a vehicle, and a run is one measurement of it. A dataset has a row for each run. It
holds the input spectra in `X`, [rows, channels, lines], and the target spectra in `Y`, [rows, targets, lines]. A line
is one frequency of a spectrum.

An input is either measured while driving, or is a table of a part: the stiffness or damping of a component such as a
bush, along one axis, at every line.

The level of a band is a weighted sum of the power in its lines. A gain is a correction in dB that is added to a line's
level before that sum. A weight is the same correction as a factor on the power: weight = 10^(gain / 10). A
frequency weighting (A, B or C) is a standard set of gains that imitates the sensitivity of the ear.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rnbench.data.bands import (
    OVERALL,
    OVERALL_A,
    ROAD_NOISE_BANDS,
    Band,
    BandEdges,
    BandWeights,
    band_levels,
    band_of,
    is_resolved,
    weight_matrix,
)
from rnbench.data.covariates import Covariate
from rnbench.data.spectra import line_edges, power_sum, weighting
from rnbench.data.units import Unit, could_be_levels, parse_unit
from rnbench.utils.arrays import Array

# The quantities that are properties of a part, and so are known without measuring the build on the road.
PART_QUANTITIES = ("stiffness", "damping")

_QUANTITIES_OTHER_THAN_SOUND = ("acceleration", "velocity", "displacement", "vibration", "force", *PART_QUANTITIES)
# The highest plausible overall level of sound in a vehicle, in unweighted dB. A louder target of unknown quantity is
# not treated as sound. A lower value would recognise more vibration, but could mistake a very loud cabin for it.
_LOUDEST_CABIN = 125.0


@dataclass(frozen=True)
class Channel:
    """The description of one input or target spectrum.

    Attributes:
        name: Its name, which is unique among the inputs or the targets.
        quantity: What it measures, such as "acceleration", "pressure", "stiffness" or "damping". If it is empty, the
            quantity follows from the unit.
        unit: The unit of its values, such as "dB re 20 µPa", "dB(A)" or "N/mm". It is empty if it is not known.
        part: The part of the vehicle that it belongs to. The tables of one part, such as its three axes, share it.
        at: For a stiffness or damping, the names of the measured channels or points whose motion loads the part.

    Examples:
        >>> import rnbench
        >>> strut = rnbench.Channel("strut z", unit="dB re 1 N/m", part="strut", at=("FL hub",))
        >>> strut.measures, strut.in_db, strut.is_design
        ('stiffness', True, True)
    """

    name: str
    quantity: str = ""
    unit: str = ""
    part: str = ""
    at: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # Users and JSON files may give one name or a list, but a channel must be hashable.
        names = (self.at,) if isinstance(self.at, str) else tuple(self.at)
        object.__setattr__(self, "at", names)

    @property
    def stored_fields(self) -> dict[str, object]:
        """Its fields as they are stored in files and hashed. An empty `at` is left out."""
        return {name: value for name, value in vars(self).items() if value != ()}

    @property
    def parsed_unit(self) -> Unit:
        """Its `unit` as facts that can be compared, such as whether it is in dB, weighted, or a density per hertz."""
        return parse_unit(self.unit)

    @property
    def in_db(self) -> bool:
        """Whether its unit says that its values are levels in dB."""
        return self.parsed_unit.decibel

    @property
    def measures(self) -> str:
        """Its quantity in lower case, as stated or else as its unit implies. It is empty if neither says."""
        return self.quantity.strip().lower() or self.parsed_unit.quantity

    @property
    def is_design(self) -> bool:
        """Whether it is a design parameter: the stiffness or damping of a part, known before the build is measured."""
        return self.measures in PART_QUANTITIES

    @property
    def may_be_sound(self) -> bool:
        """Whether it may be sound, because neither its quantity nor its unit names anything else."""
        # A stated quantity is free text, such as "seat vibration", so the words are searched for inside it.
        description = f"{self.measures} {self.parsed_unit.quantity}"
        return not any(quantity in description for quantity in _QUANTITIES_OTHER_THAN_SOUND)

    def gains(self, freq: Array, weighted: str = "none") -> Array:
        """Return the gains that convert the channel's levels to the weighted power in every line.

        They remove the channel's own frequency weighting, and multiply a spectral density by the width of each line.

        Args:
            freq: The centres of the lines in Hz, [lines].
            weighted: The frequency weighting of the result: "none", "A", "B" or "C".

        Returns:
            The gains in dB, [lines].
        """
        unit = self.parsed_unit
        bandwidth_gains = 10 * np.log10(np.diff(line_edges(freq))) if unit.per_hertz else 0.0
        return np.asarray(weighting(weighted, freq) - weighting(unit.weighting, freq) + bandwidth_gains)


# The target of a dataset whose user did not describe it.
UNNAMED_TARGET = Channel("target", unit="dB")


@dataclass(frozen=True, eq=False)
class Schema:
    """Everything that is known about a dataset apart from its rows. Get it from a dataset or a fitted model.

    `target`, `bands`, `band_weights`, `gains` and `levels` refer to the first target. Use `of_target` for another.

    Attributes:
        channels: The inputs, in the order of the second axis of a dataset's `X`.
        targets: The response channels, in the order of the second axis of a dataset's `Y`.
        freq: The centres of the spectral lines in Hz, [lines].
        bands_by_target: The frequency bands of every target. The last one is its overall level. A target that is not in
            dB has no bands.
        covariates: The conditions of the runs, such as the speed, and the design factors of the builds, such as the
            tyre brand.

    Examples:
        >>> import numpy as np
        >>> import rnbench
        >>> freq = np.arange(20, 300, 2)
        >>> spectra = np.full((1, len(freq)), 50.0)
        >>> schema = rnbench.Dataset(spectra[:, None], spectra, freq, group=["B1"]).schema
        >>> [band.name for band in schema.bands]
        ['boom', 'rumble', 'cavity', 'overall dB(A)']
        >>> schema.levels(spectra).round(1)
        array([[63. , 67. , 65.4, 59.5]])
    """

    channels: tuple[Channel, ...]
    targets: tuple[Channel, ...]
    freq: Array
    bands_by_target: tuple[tuple[Band, ...], ...]
    covariates: tuple[Covariate, ...] = ()

    @property
    def target(self) -> Channel:
        """The first target."""
        return self.targets[0]

    @property
    def bands(self) -> tuple[Band, ...]:
        """The bands of the first target."""
        return self.bands_by_target[0]

    @property
    def all_bands(self) -> tuple[Band, ...]:
        """The distinct bands of all targets."""
        return tuple(dict.fromkeys(band for _, band in self.target_bands))

    @property
    def target_bands(self) -> list[tuple[int, Band]]:
        """Every band of every target, as pairs of the target's index and the band."""
        return [(index, band) for index, bands in enumerate(self.bands_by_target) for band in bands]

    @property
    def conditions(self) -> list[int]:
        """The indices of the conditions among the covariates."""
        return [index for index, covariate in enumerate(self.covariates) if covariate.role == "condition"]

    @property
    def factors(self) -> list[int]:
        """The indices of the design factors among the covariates."""
        return [index for index, covariate in enumerate(self.covariates) if covariate.role == "factor"]

    @property
    def categorical(self) -> Array:
        """A mask of the covariates whose values are categories and not numbers, [covariates]."""
        return np.array([bool(covariate.categories) for covariate in self.covariates], dtype=bool)

    @property
    def band_weights(self) -> BandWeights:
        """The weight of every line's power in every band of the first target, as a sparse matrix, [bands, lines]."""
        # A row of the matrix is given by the index of the band's first line, and the gains from that line on.
        rows = [(band.lines[0], self._gains_inside(band)) for band in self.bands]
        return weight_matrix(rows, len(self.freq))

    def of_target(self, index: int) -> "Schema":
        """Return the schema that has only the target with this index."""
        return replace(self, targets=(self.targets[index],), bands_by_target=(self.bands_by_target[index],))

    def gains(self, band: Band) -> Array:
        """Return one band's row of `band_weights` as gains in dB, [lines]. They are minus infinity outside the band."""
        gains = np.full(len(self.freq), -np.inf)
        gains[slice(*band.lines)] = self._gains_inside(band)
        return gains

    def levels(self, spectra: Array) -> Array:
        """Return the band levels in dB, [rows, bands], of the first target's spectra in its unit, [rows, lines]."""
        return band_levels(self.band_weights, spectra)

    def all_levels(self, Y: Array) -> Array:
        """Return the levels in dB of all `target_bands`, [rows, target bands], of spectra [rows, targets, lines]."""
        return np.hstack([self.of_target(index).levels(Y[:, index]) for index in range(len(self.targets))])

    def _gains_inside(self, band: Band) -> Array:
        """Return the gains in dB of a band's lines. `band.lines` is their range of indices, as (start, stop)."""
        return self.target.gains(self.freq, band.weighting)[slice(*band.lines)]


def infer_unit_and_bands(
    target: Channel, spectra: Array | None, freq: Array, user_bands: BandEdges
) -> tuple[Channel, tuple[Band, ...]]:
    """Check the default unit of a target against its values, and choose its bands.

    A band is summed from whole lines, so it is kept only if the lines resolve it. This means that the lines whose
    centres lie in the band cover nearly the same frequencies as the band (see `bands.is_resolved`). Lines that are too
    coarse, or a spectrum that ends inside the band, do not.

    Args:
        target: The target as the user described it.
        spectra: Its values, [rows, lines], with NaN in the rows where it is missing. None if it was not measured.
        freq: The centres of the lines in Hz, [lines].
        user_bands: The edges in Hz of the bands that the user defined, by name. If there are none, sound gets the usual
            road-noise bands: boom, rumble and cavity.

    Returns:
        The target, which loses a bare unit "dB" if its values cannot be levels, and its bands. Those are the bands that
        the lines resolve, followed by the overall level, which is A-weighted only for sound.
    """
    measured = None
    if spectra is not None and not np.isnan(spectra).all():
        measured = spectra[~np.isnan(spectra[:, 0])]

    # A target that was given by its name alone gets the unit "dB". That is only a guess, so its values may overrule it.
    has_default_unit = target == Channel(target.name, unit="dB")
    if has_default_unit and measured is not None and not could_be_levels(measured):
        target = Channel(target.name)
    if not target.in_db:
        return target, ()

    # `power_sum` gives each row's unweighted overall level.
    is_too_loud = not target.measures and measured is not None and np.median(power_sum(measured)) > _LOUDEST_CABIN
    is_sound = target.may_be_sound and not is_too_loud
    default_bands = ROAD_NOISE_BANDS if is_sound else {}
    return target, (*_resolved_bands(user_bands or default_bands, freq), _overall_band(freq, is_sound))


def _resolved_bands(edges: BandEdges, freq: Array) -> Sequence[Band]:
    bands = [band_of(name, low, high, freq) for name, (low, high) in edges.items()]
    return [band for band in bands if is_resolved(band, freq)]


def _overall_band(freq: Array, is_sound: bool) -> Band:
    """Return the band of all lines, which is A-weighted for sound."""
    band = Band(OVERALL, float(freq[0]), float(freq[-1]), lines=(0, len(freq)))
    return replace(band, name=OVERALL_A, weighting="A") if is_sound else band
