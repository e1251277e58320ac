"""The `Dataset`, which carries measurements from their import to training and prediction.

A build is one configuration of a vehicle, and a run is one measurement of it. Every run is a row, also called a sample.
A line is one frequency of a spectrum, and a target is a response channel to predict, such as a microphone. An input is
either measured while driving, or is a table of a part: the stiffness or damping of a component, such as a bush, at
every line. A table's `Channel` has `is_design` set.

The rows are grouped in three ways:

- `group` names the build of every row.
- `design` is the same, except that builds with identical parts and design factors count as one. Without tables of
  parts, design factors alone do not show that two builds are the same, so every build is its own design.
- `block` is the grouping that cross-validation uses: the design if there are enough designs, and otherwise the build.
"""

import copy
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rnbench.data import validation
from rnbench.data.bands import BandEdges, validate_band_edges
from rnbench.data.builds import label_equal_rows, merge_builds, unify_spellings
from rnbench.data.covariates import Covariate, Role, label_combinations, parse_covariate, set_points, snap_to_nearest
from rnbench.data.cross_spectra import CrossSpectra, parse_cross_spectra
from rnbench.data.measurement_points import check_points
from rnbench.data.part_variants import components, parse_variants
from rnbench.data.schema import UNNAMED_TARGET, Channel, Schema, infer_unit_and_bands
from rnbench.data.splits import FOLDS
from rnbench.data.units import could_be_levels
from rnbench.utils.arrays import Array
from rnbench.utils.digests import DIGEST_LENGTH, digest
from rnbench.utils.errors import InputError

# The largest number of blocks in a subsample of a large dataset. It trades accuracy against time and memory.
_MAX_SUBSAMPLE_BLOCKS = 200
# A subsample has fewer blocks if they would hold more than about this many rows, for the same reason.
_MAX_SUBSAMPLE_ROWS = 2400


class Dataset:
    """Measured runs of vehicle builds: their input spectra, their target spectra, and what those mean.

    A spectrum whose lines are all NaN is missing, and so is a condition or factor that is NaN, None or "".

    Args:
        X: The input spectra, [samples, channels, lines]. It is None for data without input channels, whose targets are
            predicted from `factors` and `conditions` alone. The attribute `X` then has zero channels.
        y: The spectra to predict: [samples, lines] for one target, or [samples, targets, lines] for several. It is None
            for data that is only to be predicted for.
        freq: The centres of the spectral lines in Hz, in increasing order, [lines].
        group: The name of every sample's build. Without `y` it may be left out, and every sample is then its own build.
        channels: The description or just the name of every input.
        sample: The name of every sample. By default, the samples are numbered.
        target: The description or the name of the target, or of every target. By default, targets are sound levels in
            dB if their values can be such levels.
        cross_spectra: Complex cross-spectra as `scipy.signal.csd` gives them, in any scaling, [samples, n, n, lines].
            The n channels are the inputs that are not tables of parts, followed by the targets. A channel that was not
            recorded together with the others is NaN.
        conditions: How every run was driven, as in `{"speed [km/h]": [50, 80], "road": ["rough", "smooth"]}`.
        factors: Design factors of every sample's build, such as its tyre brand, in the same form as `conditions`.
        date: When every sample was measured, as dates or ISO 8601 texts.
        family: What every sample's build shares with other builds, such as a donor car.
        variants: The name of every sample's variant of some parts, as in `{"top mount": ["soft", "hard"]}`. They are
            labels for `whatif` and `suggest`, which no model sees.
        bands: Frequency bands in Hz, as in `{"drum": (30, 45)}`. They replace the bands boom, rumble and cavity.
        findings: Known problems of the measurements. They are reported with all results from this data.
        name: What reports call the data.
        simulated: Whether to mark all results from this data as simulated.

    Attributes:
        schema: The channels, targets, lines, bands and covariates.
        sample: The name of every sample as text, [samples]. `group` and `family` have the same form, and a sample
            without a family has "".
        date: When every sample was measured, as `datetime64[s]` with NaT where that is not known, [samples].
        variants: The name of every sample's variant, [samples], by the name of the part. An unknown one is "".
        covariates: The values of the conditions and factors, [samples, covariates]. A category is given by its index,
            and an unknown value is NaN.
        parents: The indices of the two measured samples that every row was made from, [samples, 2]. Augmentation makes
            synthetic training rows by blending two samples. A measured row is both of its own parents.
        user_bands: The edges in Hz of the bands that were given as `bands`.
        cross: The cross-spectra, or None if there are none.
        X_shift: The effect of the conditions that preprocessing has subtracted from `X`, in the shape of `X`, or None.
            A model of the physical transfer paths adds it again, because it needs the measured levels.
        Y_shift: The effect of the conditions that preprocessing has subtracted from `Y`, or None.

    Raises:
        InputError: If an argument is not valid, or if the sizes of two arguments do not agree.

    Examples:
        >>> import numpy as np
        >>> import rnbench
        >>> rng = np.random.default_rng(0)
        >>> dataset = rnbench.Dataset(
        ...     X=rng.normal(100, 3, size=(4, 2, 141)),
        ...     y=rng.normal(50, 3, size=(4, 141)),
        ...     freq=np.arange(20, 301, 2),
        ...     group=["B1", "B1", "B2", "B2"],
        ...     channels=["left hub z", "right hub z"],
        ...     target=rnbench.Channel("driver", unit="dB re 20 µPa"),
        ...     conditions={"speed [km/h]": [50, 80, 50, 80]},
        ... )
        >>> dataset
        data: 4 samples of 2 builds, 2 conditions, 2 channels, 141 lines from 20 to 300 Hz
        >>> dataset.take(np.array([0, 1])).builds.tolist()
        ['B1']
    """

    # The attributes that have an entry for every row. `take` selects from all of them, so they follow every split.
    _BY_ROW = ("X", "_Y", "X_shift", "Y_shift", "covariates", "sample", "group", "block", "date", "family", "parents")

    X_shift: Array | None = None
    Y_shift: Array | None = None
    cross: CrossSpectra | None = None

    def __init__(
        self,
        X: ArrayLike | None,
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
        variants: Mapping[str, ArrayLike] | None = None,
        bands: BandEdges | None = None,
        findings: Sequence[str] = (),
        name: str = "data",
        simulated: bool = False,
    ) -> None:
        self.name = name
        self.findings = tuple(findings)
        self.simulated = simulated

        # Convert the arguments.
        freq = validation.as_numbers("freq", freq, ("lines",))
        Y = None if y is None else validation.as_target_spectra(y)
        if group is None and y is not None:
            raise InputError(
                "group is missing. Name each sample's build, so that no build is both trained and tested on."
            )
        covariate_columns = [*_parse_covariates(conditions, "condition"), *_parse_covariates(factors, "factor")]
        if X is None:
            labels = {"group": group, "sample": sample, "date": date, "family": family}
            X = _inputs_without_channels(Y, freq, labels, covariate_columns)
        X = validation.as_numbers("X", X, ("samples", "channels", "lines"))
        blanks = [""] * len(X)
        self.sample = validation.as_names("sample", np.arange(len(X)) if sample is None else sample)
        self.group = self.sample if group is None else unify_spellings(validation.as_names("group", group))
        self.date = validation.as_dates(blanks if date is None else date)
        family_names = validation.as_names("family", blanks if family is None else family, may_be_blank=True)
        self.family = unify_spellings(family_names)
        covariates = tuple(covariate for covariate, _ in covariate_columns)
        inputs = _input_channels(channels, X.shape[1])
        targets = _target_channels(target, None if Y is None else Y.shape[1])

        # Check that they fit together.
        self._check_sizes(X, Y, freq, inputs, covariate_columns)
        validation.check_increasing(freq)
        validation.check_distinct("sample", self.sample.tolist())
        validation.check_distinct("channel", [channel.name for channel in inputs])
        validation.check_distinct("target", [channel.name for channel in targets])
        validation.check_distinct("condition or factor", [covariate.name for covariate in covariates])

        self.X = validation.complete_or_missing("X", X, inputs, self.sample, freq)
        self._Y = None if Y is None else validation.complete_or_missing("y", Y, targets, self.sample, freq)
        self.covariates = np.reshape([values for _, values in covariate_columns], (len(covariates), len(X))).T
        self.parents = np.arange(len(X))[:, None].repeat(2, axis=1)
        self.user_bands = validate_band_edges(bands, freq)
        self.schema = self._infer_schema(inputs, targets, freq, covariates)
        self._check_factors_are_constant_within_builds()
        self.variants = parse_variants(variants or {}, inputs, self.group)
        check_points(inputs)  # Every name in a table's `at` must refer to a measured input.
        if cross_spectra is not None:
            self.cross = self._checked_cross_spectra(cross_spectra)
            self.cross = self._cross_spectra_without_missing_channels()

    def __len__(self) -> int:
        return len(self.X)

    def __repr__(self) -> str:
        sample_count, channel_count, line_count = self.X.shape
        setting_count = len(np.unique(self.setting))
        noun = "simulated samples" if self.simulated else "samples"
        phrases = [f"{sample_count} {noun} of {len(self.builds)} builds"]
        if setting_count > 1:
            phrases.append(f"{setting_count} conditions")
        if channel_count:
            phrases.append(f"{channel_count} channels")
        else:
            phrases.append("no input channels")
            factor_count = len(self.schema.factors)
            if factor_count:
                phrases.append(f"{factor_count} design factor{'s' if factor_count > 1 else ''}")
        phrases.append(f"{line_count} lines from {self.freq[0]:g} to {self.freq[-1]:g} Hz")
        if not self.has_target:
            phrases.append("no target")
        elif len(self.targets) > 1:
            phrases.append(f"{len(self.targets)} targets")
        return f"{self.name}: {', '.join(phrases)}"

    # The spectra and what they mean.

    @property
    def channels(self) -> tuple[Channel, ...]:
        """The descriptions of the inputs."""
        return self.schema.channels

    @property
    def targets(self) -> tuple[Channel, ...]:
        """The descriptions of the targets."""
        return self.schema.targets

    @property
    def target(self) -> Channel:
        """The description of the first target."""
        return self.schema.target

    @property
    def freq(self) -> Array:
        """The centres of the spectral lines in Hz, [lines]."""
        return self.schema.freq

    @property
    def has_target(self) -> bool:
        """Whether it has target spectra, so that a model can be trained or scored on it."""
        return self._Y is not None

    @property
    def Y(self) -> Array:
        """The target spectra, [rows, targets, lines]. Reading it raises an `InputError` if there are none."""
        if self._Y is None:
            raise InputError(
                f"{self.name} has no target spectra (y), so nothing can be trained or scored on it. "
                "Add the measured target, or use it with `rnbench predict`."
            )
        return self._Y

    @property
    def y(self) -> Array:
        """The target spectra: [rows, lines] if there is one target, and otherwise [rows, targets, lines]."""
        return self.Y[:, 0] if len(self.targets) == 1 else self.Y

    @property
    def spectra(self) -> Array:
        """A copy of the input spectra followed by any target spectra, [rows, channels + targets, lines]."""
        return np.concatenate([self.X, self.Y] if self.has_target else [self.X], axis=1)

    @property
    def all_channels(self) -> tuple[Channel, ...]:
        """The descriptions of the inputs followed by those of any measured targets, in the order of `spectra`."""
        return (*self.channels, *self.targets) if self.has_target else self.channels

    @property
    def missing(self) -> Array:
        """A mask of the `spectra` that are missing, [rows, channels + targets]."""
        # A spectrum is complete or all NaN, so its first line tells which.
        return np.hstack([np.isnan(spectra[..., 0]) for spectra in (self.X, self._Y) if spectra is not None])

    @property
    def measured_targets(self) -> tuple[Array, ...]:
        """The row indices and the target indices of the spectra in `Y` that are not missing."""
        return np.nonzero(~np.isnan(self.Y[..., 0]))

    def holds_levels(self, index: int) -> bool:
        """Return whether the input with this index is in dB, judged by its unit or, if it has none, by its values.

        An input without a unit that is missing from every row counts as being in dB.
        """
        channel = self.channels[index]
        if channel.unit:
            return channel.in_db
        values = self.X[:, index]
        return bool(np.isnan(values).all()) or could_be_levels(values)

    # Conditions and design factors.

    @property
    def conditions(self) -> dict[str, list[Any]]:
        """The values of the conditions, in the form of the argument `conditions`."""
        return self._covariates_as_arguments("condition")

    @property
    def factors(self) -> dict[str, list[Any]]:
        """The values of the design factors, in the form of the argument `factors`."""
        return self._covariates_as_arguments("factor")

    @property
    def set_conditions(self) -> dict[int, Array]:
        """The set point of every row, [rows], for each controlled condition, by its index among the covariates.

        A controlled condition, such as the speed, was set to a few values. One that was only logged, such as the
        temperature, is left out.
        """
        set_point_of_row = {}
        for index in self.schema.conditions:
            values = self.covariates[:, index]
            points = set_points(self.schema.covariates[index], values, self.group)
            if len(points):
                set_point_of_row[index] = snap_to_nearest(values, points)
        return set_point_of_row

    @property
    def setting(self) -> Array:
        """An integer label for every row, shared by the runs that have the same set points of all conditions.

        The runs of one build that share a label are repeats.
        """
        return label_combinations(list(self.set_conditions.values()), len(self))

    # Groups of rows.

    @property
    def builds(self) -> Array:
        """The sorted names of the builds."""
        return np.unique(self.group)

    @cached_property
    def design(self) -> Array:
        """The build of every row, where builds with the same parts and factors all get the first of their names."""
        is_part = [channel.is_design for channel in self.channels]
        if not any(is_part):
            return self.group
        # A missing table becomes zeros, so it equals only another missing table.
        # Rows share a label if their tables are equal apart from rounding, [rows].
        parts_label = label_equal_rows(np.nan_to_num(self.X[:, is_part]))
        factor_columns = self.covariates.T[self.schema.factors]
        design_label = label_combinations([parts_label, *factor_columns], len(self))
        # Two builds are merged if any row of one has the same label as any row of the other.
        return merge_builds(self.group, design_label)

    @property
    def splits_by_design(self) -> bool:
        """Whether the tables of parts give at least one distinct design for each fold of cross-validation."""
        return any(channel.is_design for channel in self.channels) and len(np.unique(self.design)) >= FOLDS

    @cached_property
    def block(self) -> Array:
        """A label for every row. Rows that share one stay on the same side of every split into training and test rows.

        Builds with the same parts and factors are one block, unless that would leave too few blocks to split.
        """
        return self.design if self.splits_by_design else self.group

    @property
    def block_count(self) -> int:
        """The number of distinct blocks."""
        return len(np.unique(self.block))

    def parent_names(self, names: Array) -> list[str]:
        """Return a name for every row, such as "B1 + B4" for a blend, given the `names` of the measured samples."""
        return [" + ".join(dict.fromkeys(parent_names)) for parent_names in names[self.parents].tolist()]

    # Hashes. A digest is a shortened SHA-256 hash, by which stored results are matched with their data.

    @cached_property
    def spectra_digest(self) -> str:
        """A digest of the spectra and their frequencies, which does not depend on any name."""
        hasher = hashlib.sha256(repr(self.X.shape).encode())
        for array in (self.X, self.Y, self.freq):
            hasher.update(np.ascontiguousarray(array).data)
        return hasher.hexdigest()[:DIGEST_LENGTH]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that a model or a metric can see. It does not depend on the file of the data."""
        descriptions = [channel.stored_fields for channel in self.all_channels]
        descriptions += [vars(covariate) for covariate in self.schema.covariates]
        columns = [column.tolist() for column in (self.covariates, self.group, self.sample, self.date, self.family)]
        hashed_values = [self.spectra_digest, (descriptions, self.schema.bands_by_target), columns]
        if self.cross:
            hashed_values.append(self.cross.digest)
        return digest(*hashed_values)

    # Copies and selections. None of these changes the dataset itself.

    def replace(self, **changes: Any) -> Self:
        """Return a shallow copy with some attributes changed. It shares the other arrays, and is not validated.

        With `Y=None`, the cross-spectra of the targets are removed too. This hides the targets from a model that is
        asked to predict them.
        """
        changed = copy.copy(self)
        attributes = vars(changed)
        # `block` is kept, so that a subset or a preprocessed copy is split in the same way as the whole dataset.
        for cached_name in ("fingerprint", "spectra_digest", "design"):
            attributes.pop(cached_name, None)
        for name, value in changes.items():
            attributes["_Y" if name == "Y" else name] = value
        if changed.cross and not changed.has_target:
            changed.cross = changed.cross.of_targets([])
        return changed

    def rebuild(self, **changes: Any) -> "Dataset":
        """Return a new, validated dataset from the current values, with `changes` to the arguments of `Dataset`.

        Nothing cached is carried over, so this is also correct after an array has been changed in place.
        """
        arguments: dict[str, Any] = {
            "X": self.X,
            "y": self._Y,
            "freq": self.freq,
            "group": self.group,
            "channels": self.channels,
            "sample": self.sample,
            "target": self.targets,
            "cross_spectra": self.cross,
            "conditions": self.conditions,
            "factors": self.factors,
            "date": self.date,
            "family": self.family,
            "bands": self.user_bands,
            "findings": self.findings,
            "name": self.name,
            "simulated": self.simulated,
        }
        if self.variants:  # A part that loses its channels also loses the names of its variants.
            parts = components(_input_channels(changes.get("channels", self.channels), len(self.channels)))
            arguments["variants"] = {part: names for part, names in self.variants.items() if part in parts}
        return Dataset(**(arguments | changes))

    def take(self, rows: Array) -> Self:
        """Return a dataset of the rows with these indices."""
        changes: dict[str, Any] = {}
        for name in self._BY_ROW:
            array = getattr(self, name)
            if array is not None:
                changes[name] = array[rows]
        cross = self.cross.take(rows) if self.cross else None
        variants = {part: names[rows] for part, names in self.variants.items()}
        return self.replace(**changes, cross=cross, variants=variants)

    def of_target(self, index: int) -> Self:
        """Return a dataset that has only the target with this index."""
        return self.replace(
            Y=None if self._Y is None else self._Y[:, [index]],
            Y_shift=None if self.Y_shift is None else self.Y_shift[:, [index]],
            cross=self.cross.of_targets([index]) if self.cross else None,
            schema=self.schema.of_target(index),
        )

    def without_target(self) -> Self:
        """Return a dataset that has neither the target spectra nor their cross-spectra."""
        return self.replace(Y=None)

    def without_cross_spectra(self) -> Self:
        """Return a dataset that has only the levels."""
        return self.replace(cross=None) if self.cross else self

    def with_spectra(self, spectra: Array) -> Self:
        """Return a dataset with other `spectra`, [rows, channels + targets, lines].

        A spectrum that becomes missing loses its cross-spectra.
        """
        X, Y = np.split(spectra, [len(self.channels)], axis=1)
        changed = self.replace(X=np.ascontiguousarray(X), Y=np.ascontiguousarray(Y) if self.has_target else None)
        changed.cross = changed._cross_spectra_without_missing_channels()
        return changed

    def subsample(self) -> Self:
        """Return a reproducible random subsample of whole blocks, without cross-spectra, for estimates that are costly.

        It has at most 200 blocks. Rows that were made by augmentation are left out, unless too few others remain.
        """
        is_measured = self.parents[:, 0] == self.parents[:, 1]
        # The subsample may be cross-validated, so it should keep enough rows and blocks for `FOLDS` folds.
        rows = np.flatnonzero(is_measured) if is_measured.sum() >= FOLDS else np.arange(len(self))
        blocks, block_of_row = np.unique(self.block[rows], return_inverse=True)
        blocks_within_row_limit = _MAX_SUBSAMPLE_ROWS * len(blocks) // len(rows)
        kept_count = min(_MAX_SUBSAMPLE_BLOCKS, max(FOLDS, blocks_within_row_limit))
        # The blocks get a random order, [blocks], and the first `kept_count` of them are kept.
        random_ranks = np.random.default_rng(0).permutation(len(blocks))
        rows = rows[random_ranks[block_of_row] < kept_count]
        levels_only = self.without_cross_spectra()
        return levels_only if len(rows) == len(self) else levels_only.take(rows)

    # Conversion to and from plain arrays, for model files.

    def arrays(self) -> dict[str, Array]:
        """Return its values as numeric arrays, for `from_arrays`. Builds and blocks are numbered in sorted order."""
        return {
            "X": self.X,
            "Y": self.Y,
            "covariates": self.covariates,
            # Model files hold only numbers, so a date becomes its seconds since 1970.
            "date": self.date.view(np.int64),
            "group": np.unique(self.group, return_inverse=True)[1],
            "block": np.unique(self.block, return_inverse=True)[1],
        }

    @staticmethod
    def from_arrays(arrays: Mapping[str, Array], schema: Schema) -> "Dataset":
        """Return a dataset of a known schema from the result of `arrays()`, of which only "X" is required."""
        X = arrays["X"]
        unknown_covariates = np.full((len(X), len(schema.covariates)), np.nan)
        attributes: dict[str, Any] = {"covariates": unknown_covariates, **arrays}
        if "date" in arrays:
            attributes["date"] = arrays["date"].view("datetime64[s]")
        return Dataset(X, None, schema.freq).replace(**attributes, schema=schema)

    # Private steps.

    def _covariates_as_arguments(self, role: Role) -> dict[str, list[Any]]:
        columns = zip(self.schema.covariates, self.covariates.T, strict=True)
        return {covariate.label: covariate.decode(values) for covariate, values in columns if covariate.role == role}

    def _check_sizes(
        self,
        X: Array,
        Y: Array | None,
        freq: Array,
        inputs: Sequence[Channel],
        covariate_columns: Sequence[tuple[Covariate, Array]],
    ) -> None:
        """Refuse any argument whose size does not agree with the shape of `X`."""
        if Y is not None:
            validation.check_size("y", len(Y), "samples", X)
            validation.check_size("y", Y.shape[2], "lines", X)
        validation.check_size("freq", len(freq), "lines", X)
        validation.check_size("channels", len(inputs), "channels", X)
        for name in ("sample", "group", "date", "family"):
            validation.check_size(name, len(getattr(self, name)), "samples", X)
        for covariate, values in covariate_columns:
            validation.check_size(covariate.name, len(values), "samples", X)

    def _infer_schema(
        self, inputs: tuple[Channel, ...], targets: Sequence[Channel], freq: Array, covariates: tuple[Covariate, ...]
    ) -> Schema:
        """Build the schema, in which the unit and the bands of every target depend on its values."""
        inferred_targets = []
        bands_by_target = []
        for index, target in enumerate(targets):
            spectra = None if self._Y is None else self._Y[:, index]
            inferred_target, bands = infer_unit_and_bands(target, spectra, freq, self.user_bands)
            inferred_targets.append(inferred_target)
            bands_by_target.append(bands)
        return Schema(inputs, tuple(inferred_targets), freq, tuple(bands_by_target), covariates)

    def _check_factors_are_constant_within_builds(self) -> None:
        for index in self.schema.factors:
            value_of_build: dict[str, float] = {}
            for build, value in zip(self.group.tolist(), self.covariates[:, index], strict=True):
                if np.isnan(value):
                    continue
                first_value = value_of_build.setdefault(build, value)
                if value != first_value:
                    name = self.schema.covariates[index].name
                    raise InputError(f"The factor {name!r} differs between runs of {build}. Give it as a condition.")

    def _checked_cross_spectra(self, cross: ArrayLike | CrossSpectra) -> CrossSpectra:
        """Convert the argument `cross_spectra`, and check that it fits the rows, channels, lines and units."""
        # Only measured signals have cross-spectra, and the tables of parts do not.
        sensors = np.flatnonzero([not channel.is_design for channel in self.channels])
        if not self.channels:
            raise InputError("Cross-spectra need input channels, and there are none. Leave out cross_spectra.")
        targets = self.targets if self.has_target else ()
        if not isinstance(cross, CrossSpectra):
            cross = parse_cross_spectra(cross, len(self), sensors, len(targets), len(self.freq))
        if not targets:
            cross = cross.of_targets([])
        # `cross.with_targets` is [rows, targets, lines, inputs], and `cross.channels` holds the indices of those
        # inputs.
        expected_shape = (len(self), len(targets), len(self.freq))
        if cross.with_targets.shape[:3] != expected_shape or not np.isin(cross.channels, sensors).all():
            raise InputError("The cross-spectra are of other samples, channels or lines. Give theirs, or none.")
        not_in_db = [self.channels[index] for index in cross.channels if not self.holds_levels(index)]
        not_in_db += [target for target in targets if not target.in_db]
        if not_in_db:
            raise InputError(f"Cross-spectra need levels in dB, and {not_in_db[0].name!r} is not. Convert it.")
        return cross

    def _cross_spectra_without_missing_channels(self) -> CrossSpectra | None:
        if self.cross is None:
            return None
        missing_inputs, missing_targets = np.hsplit(self.missing, [len(self.channels)])
        return self.cross.mark_missing(missing_inputs, missing_targets)


def unnamed_channels(count: int) -> list[str]:
    """Return the default names of the inputs of a dataset."""
    return [f"channel {index}" for index in range(count)]


def _parse_covariates(columns: Mapping[str, Iterable[Any]] | None, role: Role) -> list[tuple[Covariate, Array]]:
    """Convert the argument `conditions` or `factors` to pairs of a covariate and its values, [samples]."""
    if columns is None:
        return []
    return [parse_covariate(str(label), role, columns[label]) for label in columns]


def _inputs_without_channels(
    Y: Array | None,
    freq: Array,
    labels: Mapping[str, ArrayLike | None],
    covariate_columns: Sequence[tuple[Covariate, Array]],
) -> Array:
    """Return the `X` of data without input channels, [samples, 0, lines], if the other arguments agree on its size.

    Args:
        Y: The target spectra, [samples, targets, lines], or None.
        freq: The lines in Hz, [lines].
        labels: The arguments that give one label for every sample, such as `group`, by name.
        covariate_columns: The conditions and design factors, each with its values, [samples].
    """
    sample_counts = {}
    if Y is not None:
        if Y.shape[2] != len(freq):
            raise InputError(f"freq has {len(freq)} lines, but y has {Y.shape[2]}. The lines are the last axis of y.")
        sample_counts["y"] = len(Y)
    sample_counts |= {name: len(np.atleast_1d(values)) for name, values in labels.items() if values is not None}
    sample_counts |= {covariate.name: len(values) for covariate, values in covariate_columns}
    return np.empty((validation.common_sample_count(sample_counts), 0, len(freq)))


def _input_channels(channels: Sequence[Channel | str] | None, count: int) -> tuple[Channel, ...]:
    """Convert the argument `channels`. An input that is given by its name alone has no unit."""
    if channels is None:
        channels = unnamed_channels(count)
    if len(channels) and not count:
        raise InputError("channels describes inputs, but X has none. Give their spectra as X, or leave channels out.")
    return tuple(channel if isinstance(channel, Channel) else Channel(str(channel)) for channel in channels)


def _target_channels(target: Channel | str | Sequence[Channel | str], count: int | None) -> tuple[Channel, ...]:
    """Convert the argument `target`. A target that is given by its name alone is in dB.

    Args:
        target: One description or name, or one for every target.
        count: The number of targets in `y`, or None if there is no `y`.
    """
    # The default describes one target, so several targets are numbered.
    if isinstance(target, Channel) and target == UNNAMED_TARGET and count is not None and count > 1:
        target = [f"target {index}" for index in range(count)]
    items = [target] if isinstance(target, Channel | str) else target
    targets = tuple(item if isinstance(item, Channel) else Channel(str(item), unit="dB") for item in items)
    if not targets or (count is not None and len(targets) != count):
        raise InputError(
            f"y has {count} targets, but {len(targets)} are described. It must be [samples, targets, lines]."
        )
    units = {"dB" if channel.in_db else channel.parsed_unit for channel in targets}
    if len(units) > 1:
        raise InputError("Errors are pooled over the targets, so all must be in dB, or all in one other unit.")
    return targets
