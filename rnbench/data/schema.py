"""What the numbers of a dataset mean: its channels, their units, its lines, bands and covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rnbench.data.covariates import Covariate
from rnbench.data.spectra import line_edges, power_sum, weighting
from rnbench.data.units import Unit, could_be_levels, parse_unit
from rnbench.utils.arrays import Array
from rnbench.utils.errors import InputError

BandEdges = Mapping[str, Sequence[float]]  # in Hz, by name

PART_QUANTITIES = ("stiffness", "damping")
ROAD_NOISE_BANDS = {"boom": (20.0, 60.0), "rumble": (60.0, 160.0), "cavity": (180.0, 250.0)}
OVERALL, OVERALL_A = "overall", "overall dB(A)"

_NOT_SOUND = ("acceleration", "velocity", "displacement", "vibration", "force", *PART_QUANTITIES)
_LOUDEST_CABIN = 125.0  # dB, unweighted
# A line cannot be divided, so a band has a level only if its lines miss and add at most these shares of its width.
_MOST_MISSED, _MOST_ADDED = 1 / 12, 1 / 5


@dataclass(frozen=True)
class Channel:
    """What one spectrum describes, as in `Channel("strut z", "stiffness", "dB re 1 N/m", part="strut")`.

    For a stiffness or damping, `at` names the measured channels or points whose motion loads the part.
    """

    name: str
    quantity: str = ""
    unit: str = ""
    part: str = ""
    at: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "at", (self.at,) if isinstance(self.at, str) else tuple(self.at))

    @property
    def stated(self) -> dict[str, object]:
        """Its fields, for a file or a hash. An empty `at` is left out."""
        return {name: value for name, value in vars(self).items() if value != ()}

    @property
    def parsed_unit(self) -> Unit:
        return parse_unit(self.unit)

    @property
    def in_db(self) -> bool:
        return self.parsed_unit.decibel

    @property
    def measures(self) -> str:
        """Its quantity, as stated or else as its unit implies."""
        return self.quantity.strip().lower() or self.parsed_unit.quantity

    @property
    def is_design(self) -> bool:
        """Whether it is a property of a part, known before the build is driven."""
        return self.measures in PART_QUANTITIES

    @property
    def may_be_sound(self) -> bool:
        return not any(word in f"{self.measures} {self.parsed_unit.quantity}" for word in _NOT_SOUND)

    def gains(self, freq: Array, weighted: str = "none") -> Array:
        """The dB to add to its levels, `[lines]`, to get the power in each line under the weighting `weighted`."""
        unit = self.parsed_unit
        width = 10 * np.log10(np.diff(line_edges(freq))) if unit.per_hertz else 0.0
        return np.asarray(weighting(weighted, freq) - weighting(unit.weighting, freq) + width)


UNNAMED_TARGET = Channel("target", unit="dB")


@dataclass(frozen=True)
class Band:
    """The target's level from `low` to `high` Hz: the sum of its `lines` from the first up to the second."""

    name: str
    low: float
    high: float
    lines: tuple[int, int]
    weighting: str = "none"

    def __str__(self) -> str:
        return f"{self.name} {self.low:g} to {self.high:g} Hz"


@dataclass(frozen=True, eq=False)
class Schema:
    """All that is known of samples apart from their values. `freq[lines]` is in Hz."""

    channels: tuple[Channel, ...]
    targets: tuple[Channel, ...]
    freq: Array
    bands_by_target: tuple[tuple[Band, ...], ...]
    covariates: tuple[Covariate, ...] = ()

    @property
    def target(self) -> Channel:
        """The first target, to which `bands`, `gains` and `levels` refer. `of_target` gives another."""
        return self.targets[0]

    @property
    def bands(self) -> tuple[Band, ...]:
        return self.bands_by_target[0]

    @property
    def all_bands(self) -> tuple[Band, ...]:
        return tuple(dict.fromkeys(band for own in self.bands_by_target for band in own))

    @property
    def target_bands(self) -> list[tuple[int, Band]]:
        """Every band of every target, with that target's place."""
        return [(index, band) for index, own in enumerate(self.bands_by_target) for band in own]

    @property
    def conditions(self) -> list[int]:
        """The places of the conditions among the covariates."""
        return [index for index, covariate in enumerate(self.covariates) if covariate.role == "condition"]

    @property
    def factors(self) -> list[int]:
        return [index for index, covariate in enumerate(self.covariates) if covariate.role == "factor"]

    @property
    def categorical(self) -> Array:
        """Which of the covariates are categories."""
        return np.array([bool(covariate.categories) for covariate in self.covariates], dtype=bool)

    def of_target(self, index: int) -> "Schema":
        return replace(self, targets=(self.targets[index],), bands_by_target=(self.bands_by_target[index],))

    def gains(self, band: Band) -> Array:
        """The dB to add to each of the target's lines, `[lines]`, so that their powers sum to a band's level."""
        inside = np.isin(np.arange(len(self.freq)), range(*band.lines))
        return np.where(inside, self.target.gains(self.freq, band.weighting), -np.inf)

    def levels(self, spectra: Array) -> Array:
        """The level of each band, `[rows, bands]`, from the target's `spectra[rows, lines]`."""
        columns = [power_sum(spectra + self.gains(band)) for band in self.bands]
        return np.reshape(columns, (len(columns), len(spectra))).T

    def all_levels(self, Y: Array) -> Array:
        """The levels `[rows, target_bands]` of the spectra `Y[rows, targets, lines]`."""
        return np.hstack([self.of_target(index).levels(Y[:, index]) for index in range(len(self.targets))])


def described_target(target: Channel, y: Array | None, freq: Array, own: BandEdges) -> tuple[Channel, tuple[Band, ...]]:
    """A target with the unit that its values `y[rows, lines]` allow, and its bands: the user's `own`, and overall.

    Without those, sound has the road-noise bands that its lines can give. Only sound is A-weighted.
    """
    y = None if y is None or np.isnan(y).all() else y[~np.isnan(y[:, 0])]
    if y is not None and target == Channel(target.name, unit="dB") and not could_be_levels(y):
        target = Channel(target.name)
    if not target.in_db:
        return target, ()
    whole = (float(freq[0]), float(freq[-1]), (0, len(freq)))
    too_loud = not target.measures and y is not None and np.median(power_sum(y)) > _LOUDEST_CABIN
    is_sound = target.may_be_sound and not too_loud
    edges = own or (ROAD_NOISE_BANDS if is_sound else {})
    bands = [band for name, (low, high) in edges.items() if is_resolved(band := band_of(name, low, high, freq), freq)]
    return target, (*bands, Band(OVERALL_A, *whole, weighting="A") if is_sound else Band(OVERALL, *whole))


def checked_edges(bands: BandEdges | None, freq: Array) -> dict[str, tuple[float, float]]:
    """The user's own bands. One that the lines cannot give is refused."""
    checked = {}
    for name, edges in (bands or {}).items():
        try:
            low, high = map(float, edges)
        except (TypeError, ValueError):
            low = high = np.nan
        if not 0 <= low < high < np.inf:
            raise InputError(f"The band {name!r} is {edges!r}. Give its edges in Hz, the lower first, as in [30, 45].")
        if not str(name).strip() or str(name).lower() in (OVERALL, OVERALL_A.lower(), "dba", "spectrum"):
            raise InputError(f"A band cannot be called {name!r}. Choose another name.")
        if not is_resolved(band := band_of(str(name), low, high, freq), freq):
            start, stop = line_edges(freq)[list(band.lines)]
            held = f"those in it span {start:.4g} to {stop:.4g} Hz" if start < stop else "none lies in it"
            raise InputError(f"The lines cannot give the band {band}: {held}. Move its edges, or use finer lines.")
        checked[band.name] = low, high
    return checked


def band_of(name: str, low: float, high: float, freq: Array) -> Band:
    """The band of the lines whose centres lie from `low` up to `high`."""
    return Band(name, low, high, (int(np.sum(freq < low)), int(np.sum(freq < high))))


def is_resolved(band: Band, freq: Array) -> bool:
    """Whether a band's lines cover nearly the band itself. Third octaves, for one, straddle its edges."""
    start, stop = line_edges(freq)[list(band.lines)]
    beyond = np.array([band.low - start, stop - band.high]) / (band.high - band.low)
    return bool(-beyond.clip(max=0).sum() <= _MOST_MISSED and beyond.clip(min=0).sum() <= _MOST_ADDED)
