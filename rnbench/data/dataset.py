"""The one value that carries measurements from import to prediction."""

import copy
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rnbench.data import validation
from rnbench.data.builds import alike_rows, joined, one_spelling
from rnbench.data.covariates import Role, combinations, nearest, parse_covariate, set_points
from rnbench.data.cross_spectra import CrossSpectra, given_cross_spectra
from rnbench.data.measurement_points import check_points
from rnbench.data.schema import UNNAMED_TARGET, BandEdges, Channel, Schema, checked_edges, described_target
from rnbench.data.splits import FOLDS
from rnbench.data.units import could_be_levels
from rnbench.utils.arrays import Array
from rnbench.utils.digests import digest
from rnbench.utils.errors import InputError

_MOST_BUILDS, _MOST_ROWS = 200, 2400  # of the representatives


class Dataset:
    """Runs of builds: their inputs, their targets, and what those mean.

    A spectrum whose lines are all NaN is missing, and so is a condition or factor that is NaN, None or "".

    Args:
        X: The inputs, `[samples, channels, lines]`.
        y: The target `[samples, lines]`, several `[samples, targets, lines]`, or None for data to predict for.
        freq: The lines in Hz, increasing.
        group: Each sample's build. Without `y` it may be left out: each sample is then a build of its own.
        channels: What each input is, or just its name.
        sample: Each sample's name.
        target: What `y` is, or each of its targets. By default, sound levels in dB, if the values can be those.
        cross_spectra: Complex, `[samples, n, n, lines]`, of the inputs that are not parts and then the targets, as
            `scipy.signal.csd` gives them, in any scaling. A channel that was not recorded with the others is NaN.
        conditions: How each run was driven, as in `{"speed [km/h]": [50, 80], "road": ["rough", "smooth"]}`.
        factors: Likewise, other properties of each sample's build, such as its tyre brand.
        date: When each sample was measured.
        family: What each sample's build shares with others, such as a donor car.
        bands: Bands in Hz, as in `{"drum": (30, 45)}`, in place of boom, rumble and cavity.
        findings: What is known to be wrong with the measurements. Every run reports them.
        name: What reports call the data.
        simulated: Marks every result from it as simulated.
    """

    # Every array with an entry for each row.
    _BY_ROW = ("X", "_Y", "X_shift", "Y_shift", "covariates", "sample", "group", "block", "date", "family", "parents")
    # What has been subtracted from the spectra for the rows' conditions. A physical model adds it again.
    X_shift: Array | None = None
    Y_shift: Array | None = None
    cross: CrossSpectra | None = None

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike | None,
        freq: ArrayLike,
        group: ArrayLike | None = None,
        *,
        channels: Sequence[Channel | str] | None = None,
        sample: ArrayLike | None = None,
        target: Channel | str | Sequence[Channel | str] = UNNAMED_TARGET,
        cross_spectra: ArrayLike | CrossSpectra | None = None,
        conditions: Mapping[str, Iterable[Any]] | None = None,
        factors: Mapping[str, Iterable[Any]] | None = None,
        date: ArrayLike | None = None,
        family: ArrayLike | None = None,
        bands: BandEdges | None = None,
        findings: Sequence[str] = (),
        name: str = "data",
        simulated: bool = False,
    ) -> None:
        X, freq = (
            validation.numbers("X", X, ("samples", "channels", "lines")),
            validation.numbers("freq", freq, ("lines",)),
        )
        axes = ("samples", "targets", "lines") if np.ndim(y) == 3 else ("samples", "lines")  # type: ignore[arg-type]
        Y = None if y is None else validation.numbers("y", y, axes).reshape(np.shape(y)[0], -1, np.shape(y)[-1])
        if group is None and y is not None:
            raise InputError(
                "group is missing. Name each sample's build, so that no build is both trained and tested on."
            )
        self.sample = validation.names("sample", np.arange(len(X)) if sample is None else sample)
        self.group = self.sample if group is None else one_spelling(validation.names("group", group))
        self.date = validation.dates([""] * len(X) if date is None else date)
        self.family = one_spelling(
            validation.names("family", [""] * len(X) if family is None else family, may_be_blank=True)
        )
        given: dict[Role, Any] = {"condition": conditions, "factor": factors}
        parsed = [
            parse_covariate(str(label), role, own[label])
            for role, own in given.items()
            if own is not None
            for label in own
        ]
        named = unnamed_channels(X.shape[1]) if channels is None else channels
        inputs = tuple(item if isinstance(item, Channel) else Channel(str(item)) for item in named)
        targets = _targets(target, None if Y is None else Y.shape[1])

        by_row = {"sample": self.sample, "group": self.group, "date": self.date, "family": self.family}
        sizes = [] if Y is None else [("y", len(Y), "samples"), ("y", Y.shape[2], "lines")]
        sizes += [("freq", len(freq), "lines"), ("channels", len(inputs), "channels")]
        sizes += [(what, len(own), "samples") for what, own in [*by_row.items(), *((c.name, v) for c, v in parsed)]]
        validation.check_sizes(X, sizes)
        validation.check_increasing(freq)
        validation.check_distinct("sample", self.sample.tolist())
        for what, own in (("channel", inputs), ("target", targets), ("condition or factor", [c for c, _ in parsed])):
            validation.check_distinct(what, [each.name for each in own])

        self.X = validation.whole_or_missing("X", X, inputs, self.sample, freq)
        self._Y = None if Y is None else validation.whole_or_missing("y", Y, targets, self.sample, freq)
        self.covariates = np.reshape([values for _, values in parsed], (len(parsed), len(X))).T
        # The two measured samples that each row was made from. A measured row is both its own parents.
        self.parents = np.arange(len(X))[:, None].repeat(2, axis=1)
        self.own_bands = checked_edges(bands, freq)
        spectra = [None] * len(targets) if self._Y is None else self._Y.swapaxes(0, 1)
        settled, own_bands = zip(
            *(described_target(*each, freq, self.own_bands) for each in zip(targets, spectra, strict=True)), strict=True
        )
        self.schema = Schema(inputs, settled, freq, own_bands, tuple(covariate for covariate, _ in parsed))
        self.findings, self.name, self.simulated = tuple(findings), name, simulated
        self._check_factors()
        check_points(inputs)
        if cross_spectra is not None:
            self.cross = self._checked_cross(cross_spectra)
            self.cross = self._cross_of_what_is_there()

    def __len__(self) -> int:
        return len(self.X)

    def __repr__(self) -> str:
        (samples, channels, lines), count = self.X.shape, len(self.targets)
        sizes = [f"{samples} {'simulated samples' if self.simulated else 'samples'} of {len(self.builds)} builds"]
        sizes += [f"{settings} conditions"] if (settings := len(np.unique(self.setting))) > 1 else []
        sizes += [f"{channels} channels", f"{lines} lines from {self.freq[0]:g} to {self.freq[-1]:g} Hz"]
        sizes += ["no target"] if not self.has_target else [f"{count} targets"] if count > 1 else []
        return f"{self.name}: {', '.join(sizes)}"

    @property
    def channels(self) -> tuple[Channel, ...]:
        return self.schema.channels

    @property
    def targets(self) -> tuple[Channel, ...]:
        return self.schema.targets

    @property
    def target(self) -> Channel:
        """The first of the `targets`."""
        return self.schema.target

    @property
    def freq(self) -> Array:
        return self.schema.freq

    @property
    def has_target(self) -> bool:
        return self._Y is not None

    @property
    def Y(self) -> Array:
        """The targets, `[rows, targets, lines]`."""
        if self._Y is None:
            raise InputError(
                f"{self.name} has no target spectra (y), so nothing can be trained or scored on it. "
                "Add the measured target, or use it with `rnbench predict`."
            )
        return self._Y

    @property
    def y(self) -> Array:
        """As `Y`, but `[rows, lines]` if there is one target."""
        return self.Y[:, 0] if len(self.targets) == 1 else self.Y

    @property
    def conditions(self) -> dict[str, list[Any]]:
        """Each condition's values, by its name and unit, as they would be given."""
        return self._typed("condition")

    @property
    def factors(self) -> dict[str, list[Any]]:
        return self._typed("factor")

    @property
    def described(self) -> tuple[Channel, ...]:
        """What each of the `spectra` is."""
        return (*self.channels, *self.targets) if self.has_target else self.channels

    @property
    def spectra(self) -> Array:
        """A copy of the inputs and then any targets, `[rows, channels + targets, lines]`."""
        return np.concatenate([self.X, self.Y] if self.has_target else [self.X], axis=1)

    @property
    def missing(self) -> Array:
        """Which of the `spectra` are missing, `[rows, channels + targets]`."""
        return np.hstack([np.isnan(own[..., 0]) for own in (self.X, self._Y) if own is not None])

    @property
    def measured_targets(self) -> tuple[Array, ...]:
        """The rows and the targets of those spectra in `Y` that are not missing."""
        return np.nonzero(~np.isnan(self.Y[..., 0]))

    @property
    def builds(self) -> Array:
        return np.unique(self.group)

    @cached_property
    def block(self) -> Array:
        """A label for each row. Rows that share one stay on the same side of every split.

        Builds with the same parts and factors are one block, unless that would leave too few to split.
        """
        return self.design if self.parts_tell_builds else self.group

    @property
    def block_count(self) -> int:
        return len(np.unique(self.block))

    @property
    def parts_tell_builds(self) -> bool:
        return any(channel.is_design for channel in self.channels) and len(np.unique(self.design)) >= FOLDS

    @cached_property
    def design(self) -> Array:
        """Each row's build, where builds with the same parts and factors count as the first of them."""
        if not any(parts := [channel.is_design for channel in self.channels]):
            return self.group
        factors = list(self.covariates.T[self.schema.factors])
        return joined(self.group, combinations([alike_rows(np.nan_to_num(self.X[:, parts])), *factors], len(self)))

    @property
    def set_conditions(self) -> dict[int, Array]:
        """Each row's set point of every condition that was set and not merely logged, by its place in `covariates`."""
        points = {
            i: set_points(self.schema.covariates[i], self.covariates[:, i], self.group) for i in self.schema.conditions
        }
        return {index: nearest(self.covariates[:, index], own) for index, own in points.items() if len(own)}

    @property
    def setting(self) -> Array:
        """A label for each row, shared by runs at the same set conditions. Such runs of one build are repeats."""
        return combinations(list(self.set_conditions.values()), len(self))

    @cached_property
    def measurements(self) -> str:
        """A hash of the spectra alone, whatever they are called."""
        state = hashlib.sha256(repr(self.X.shape).encode())
        for array in (self.X, self.Y, self.freq):
            state.update(np.ascontiguousarray(array).data)
        return state.hexdigest()[:20]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that a model or a metric can see, whatever file the data came from."""
        fields = [*(channel.stated for channel in self.described), *map(vars, self.schema.covariates)]
        by_row = [own.tolist() for own in (self.covariates, self.group, self.sample, self.date, self.family)]
        phase = [self.cross.digest] if self.cross else []
        return digest(self.measurements, (fields, self.schema.bands_by_target), by_row, *phase)

    def holds_levels(self, index: int) -> bool:
        """Whether an input is in dB: by its unit or, without one, by its values."""
        channel, values = self.channels[index], self.X[:, index]
        return channel.in_db or (not channel.unit and (bool(np.isnan(values).all()) or could_be_levels(values)))

    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed. It shares the other arrays, and is not checked again.

        Whatever involves a target goes with it. This is what hides it from every model that is asked to predict.
        """
        changed = copy.copy(self)
        for derived in ("fingerprint", "measurements", "design"):
            vars(changed).pop(derived, None)
        vars(changed).update({"_Y" if name == "Y" else name: value for name, value in changes.items()})
        if changed.cross and not changed.has_target:
            changed.cross = changed.cross.of_targets([])
        return changed

    def afresh(self, **changes: Any) -> "Dataset":
        """A checked copy, with `changes` to its arguments. It remembers nothing, so arrays may have changed."""
        kept = ("X", "freq", "group", "channels", "sample", "conditions", "factors", "date", "family", "findings")
        own = {name: getattr(self, name) for name in (*kept, "name", "simulated")}
        own |= {"y": self._Y, "target": self.targets, "bands": self.own_bands, "cross_spectra": self.cross}
        return Dataset(**own | changes)

    def take(self, rows: Array) -> Self:
        """The rows with these indices."""
        arrays = {name: own[rows] for name in self._BY_ROW if (own := getattr(self, name)) is not None}
        return self.replace(**arrays, cross=self.cross and self.cross.take(rows))

    def of_target(self, index: int) -> Self:
        arrays = {name: own[:, [index]] for name in ("_Y", "Y_shift") if (own := getattr(self, name)) is not None}
        cross = self.cross and self.cross.of_targets([index])
        return self.replace(**arrays, cross=cross, schema=self.schema.of_target(index))

    def without_target(self) -> Self:
        return self.replace(Y=None)

    def without_cross_spectra(self) -> Self:
        return self.replace(cross=None) if self.cross else self

    def with_spectra(self, spectra: Array) -> Self:
        """With other values for its `spectra`. One that goes missing loses its cross-spectra."""
        X, Y = np.split(spectra, [len(self.channels)], axis=1)
        changed = self.replace(X=np.ascontiguousarray(X), Y=np.ascontiguousarray(Y) if self.has_target else None)
        changed.cross = changed._cross_of_what_is_there()
        return changed

    def representatives(self) -> Self:
        """Its measured rows, if it has enough, and of those no more than a random 200 builds. Levels only."""
        measured = self.parents[:, 0] == self.parents[:, 1]
        rows = np.flatnonzero(measured) if measured.sum() >= FOLDS else np.arange(len(self))
        _, block = np.unique(self.block[rows], return_inverse=True)
        kept = min(_MOST_BUILDS, max(FOLDS, _MOST_ROWS * (block.max() + 1) // len(rows)))
        rows = rows[np.random.default_rng(0).permutation(block.max() + 1)[block] < kept]
        levels = self.without_cross_spectra()
        return levels if len(rows) == len(self) else levels.take(rows)

    def arrays(self) -> dict[str, Array]:
        """Its numbers, for `from_arrays`. Builds keep only their order."""
        labels = {name: np.unique(getattr(self, name), return_inverse=True)[1] for name in ("group", "block")}
        return {"X": self.X, "Y": self.Y, "covariates": self.covariates, "date": self.date.view(np.int64)} | labels

    @staticmethod
    def from_arrays(arrays: Mapping[str, Array], schema: Schema) -> "Dataset":
        """Samples of a known schema, from `X` and any other of the `arrays`."""
        known: dict[str, Any] = {
            **arrays,
            **({"date": arrays["date"].view("datetime64[s]")} if "date" in arrays else {}),
        }
        unknown = np.full((len(arrays["X"]), len(schema.covariates)), np.nan)
        return Dataset(arrays["X"], None, schema.freq).replace(**{"covariates": unknown} | known, schema=schema)

    def named_by_parents(self, names: Array) -> list[str]:
        """A name for each row, from the `names` of the measured samples."""
        return [" + ".join(dict.fromkeys(pair)) for pair in names[self.parents].tolist()]

    def _typed(self, role: Role) -> dict[str, list[Any]]:
        own = zip(self.schema.covariates, self.covariates.T, strict=True)
        return {covariate.label: covariate.typed(values) for covariate, values in own if covariate.role == role}

    def _checked_cross(self, given: ArrayLike | CrossSpectra) -> CrossSpectra:
        measured = np.flatnonzero([not channel.is_design for channel in self.channels])
        targets = len(self.described) - len(self.channels)
        if not isinstance(given, CrossSpectra):
            given = given_cross_spectra(given, len(self), measured, targets, len(self.freq))
        given = given if targets else given.of_targets([])
        sizes = (len(self), targets, len(self.freq))
        if given.with_targets.shape[:3] != sizes or not np.isin(given.channels, measured).all():
            raise InputError("The cross-spectra are of other samples, channels or lines. Give theirs, or none.")
        inputs = (self.channels[index] for index in given.channels if not self.holds_levels(index))
        for channel in (*inputs, *(target for target in self.targets[:targets] if not target.in_db)):
            raise InputError(f"Cross-spectra need levels in dB, and {channel.name!r} is not. Convert it.")
        return given

    def _cross_of_what_is_there(self) -> CrossSpectra | None:
        return self.cross and self.cross.lacking(*np.hsplit(self.missing, [len(self.channels)]))

    def _check_factors(self) -> None:
        for index in self.schema.factors:
            first: dict[str, float] = {}
            for build, value in zip(self.group.tolist(), self.covariates[:, index], strict=True):
                if not np.isnan(value) and first.setdefault(build, value) != value:
                    name = self.schema.covariates[index].name
                    raise InputError(f"The factor {name!r} differs between runs of {build}. Give it as a condition.")


def unnamed_channels(count: int) -> list[str]:
    """The names that channels get when they were given none."""
    return [f"channel {index}" for index in range(count)]


def _targets(given: Channel | str | Sequence[Channel | str], count: int | None) -> tuple[Channel, ...]:
    """A target that is given by its name alone is in dB."""
    if isinstance(given, Channel) and given == UNNAMED_TARGET and count and count > 1:
        given = [f"target {index}" for index in range(count)]
    listed = [given] if isinstance(given, Channel | str) else given
    targets = tuple(each if isinstance(each, Channel) else Channel(str(each), unit="dB") for each in listed)
    if len(targets) != (count or len(targets) or 1):
        raise InputError(
            f"y has {count} targets, but {len(targets)} are described. It must be [samples, targets, lines]."
        )
    if len({"dB" if each.in_db else each.parsed_unit for each in targets}) > 1:
        raise InputError("Errors are pooled over the targets, so all must be in dB, or all in one other unit.")
    return targets
