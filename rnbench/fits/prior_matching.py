"""Rearranges a source of prior data into the schema of the new vehicle's data, and names what cannot be matched.

Microphones (targets), sensors, parts and covariates are matched by name. A covariate is a condition of a run or a
design factor of a build. A part is described by tables of its stiffness or damping against frequency, usually one for
each axis. `X` holds the sensors and the tables, [rows, channels, lines].

Prior data is data of another vehicle or of a simulation, which a model learns from besides the new vehicle's. A build
is one configuration of a vehicle, a run or row is one measurement of it, and a line is one frequency. A schema lists a
dataset's channels, covariates and lines. `Y` holds the microphones' spectra, [rows, targets, lines]. A missing spectrum
is NaN at every line, so its first line shows it. A table's channel has `is_design` set. `find_name` returns the index
of a name, also if it is spelled a little differently, or None. In the arguments, `given` is what the source has, and
`wanted` what the new data has.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rnbench.data import Array, Channel, Dataset
from rnbench.data.covariates import Covariate
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.data.dataset import unnamed_channels
from rnbench.data.part_units import with_parts_in_units_of
from rnbench.data.parts import design_channels, part_channels
from rnbench.data.schema import UNNAMED_TARGET
from rnbench.data.unit_labels import unit_of
from rnbench.fits.line_conversion import convert_spectra, covered_lines, interpolate, is_convertible, same_lines
from rnbench.utils.errors import InputError
from rnbench.utils.names import find_name, join_names, normalise_name

_ABSENT = -1  # The index of a channel that the source lacks.
# The axis at the end of a normalised name, as in "top mount z", "mount:+z" or "mount (z)".
_AXIS = re.compile(r"(?<![a-z])([xyz])[])]?$")


def in_schema_of(new: Dataset, source: Dataset) -> tuple[Dataset, list[str]]:
    """Return the source's runs in the schema of the new data, and sentences that name what could not be matched.

    Of the new data's values, only the shapes of its parts' tables are used. Nothing that was measured is.

    Raises:
        InputError: If they have no microphone or no frequency in common.
    """
    matcher = _Matcher(new, source)
    return matcher.matched_dataset(), matcher.notes


class _Matcher:
    """Matches one source, and collects the `notes`."""

    def __init__(self, new: Dataset, source: Dataset) -> None:
        self.new = new
        self.source = source
        self.notes: list[str] = []
        self.is_covered = covered_lines(source.freq, new.freq)  # Which new lines lie in the source's range, [lines].

    def matched_dataset(self) -> Dataset:
        self._check_lines()
        targets = self._target_indices()
        sensors = self._sensor_indices()
        X = self._spectra(self.source.X, self.source.channels, sensors, self.new.channels)
        self._fill_in_parts(X)
        Y = self._spectra(self.source.Y, self.source.targets, targets, self.new.targets)
        matched = self.source.replace(
            X=X,
            Y=Y,
            covariates=self._covariates(),
            cross=self._cross_spectra(sensors, targets),
            schema=self.new.schema,
            user_bands=self.new.user_bands,
            # `block` groups identical builds. It is kept, so builds that differ only in an unmatched part stay apart.
            block=self.source.block,
        )
        has_microphone = ~np.isnan(Y[..., 0]).all(axis=1)
        self._note("has runs without any of the new data's microphones", self.source.sample[~has_microphone].tolist())
        return matched.take(np.flatnonzero(has_microphone))

    def _note(self, statement: str, names: Sequence[str]) -> None:
        if names:
            self.notes.append(f"The prior {self.source.name} {statement}: {join_names(list(names), len(names))}.")

    def _note_unmatched(self, kind: str, lacking: Sequence[str], unused: Sequence[str]) -> None:
        self._note(f"lacks these {kind} of the new data", lacking)
        self._note(f"has {kind} that the new data lacks, which are not used", unused)

    # Lines.

    def _check_lines(self) -> None:
        source_freq = self.source.freq
        freq = self.new.freq
        source_range = f"The prior {self.source.name} covers {source_freq[0]:g} to {source_freq[-1]:g} Hz"
        new_range = f"{freq[0]:g} to {freq[-1]:g} Hz"
        if not self.is_covered.any():
            raise InputError(f"{source_range}, and {self.new.name} covers {new_range}. Their frequencies must overlap.")
        if not self.is_covered.all():
            self.notes.append(f"{source_range}, so it says nothing about the rest of the new data's {new_range}.")
        if not covered_lines(freq, source_freq).all():
            self.notes.append(f"{source_range}. Its lines outside the new data's {new_range} are not used.")
        if same_lines(source_freq, freq[self.is_covered]) is None:
            self.notes.append(f"The prior {self.source.name} has other spectral lines, which were converted.")

    # Microphones and sensors.

    def _target_indices(self) -> Array:
        wanted = self.new.targets
        given = self.source.targets
        names = [target.name for target in given]
        # If both have a single microphone and either has no name, they are taken to be the same.
        if len(wanted) == len(given) == 1 and UNNAMED_TARGET.name in (names[0], wanted[0].name):
            names = [wanted[0].name]
        indices = self._measured_indices("microphones", wanted, given, names)
        if np.isnan(self.source.Y[:, indices[indices != _ABSENT]]).all():
            raise InputError(
                f"The prior {self.source.name} has no microphone in common with {self.new.name}. It has "
                f"{_describe(given)}, and the new data has {_describe(wanted)}. Give the same microphone the same name "
                "and a comparable unit in both."
            )
        return indices

    def _sensor_indices(self) -> Array:
        given = self.source.channels
        names = [channel.name for channel in given]
        # Channels that were given no names are numbered.
        if names == unnamed_channels(len(given)) and len(given) != len(self.new.channels):
            names = [""] * len(given)  # Numbers identify channels only if both datasets have the same ones.
        return self._measured_indices("sensors", self.new.channels, given, names)

    def _measured_indices(
        self, kind: str, wanted: Sequence[Channel], given: Sequence[Channel], names: Sequence[str]
    ) -> Array:
        """Return the index among `given` of each wanted channel, or `_ABSENT`. The tables of parts are all absent.

        Args:
            kind: What the notes call these channels.
            wanted: The new data's channels.
            given: The source's channels.
            names: The name by which each of `given` is matched.
        """
        indices = np.full(len(wanted), _ABSENT)
        lacking = []
        in_other_units = []
        unused = {index: channel.name for index, channel in enumerate(given) if not channel.is_design}
        for position, channel in enumerate(wanted):
            if channel.is_design:
                continue
            index = find_name(channel.name, names)
            if index is None or index not in unused:
                lacking.append(channel.name)
                continue
            del unused[index]
            if is_convertible(given[index], channel):
                indices[position] = index
            else:
                in_other_units.append(given[index])
        self._note_unmatched(kind, lacking, list(unused.values()))
        self._note_other_units(kind, in_other_units)
        return indices

    def _note_other_units(self, kind: str, channels: Sequence[Channel | Covariate]) -> None:
        statement = f"has {kind} in units that cannot be converted to the new data's, which are not used"
        self._note(statement, [_describe([channel]) for channel in channels])

    def _spectra(self, spectra: Array, given: Sequence[Channel], indices: Array, wanted: Sequence[Channel]) -> Array:
        """Return the wanted channels on the new lines, [rows, channels, lines], with NaN for those that are absent.

        `spectra` and `given` are the source's values and channels, and `indices` is a result of `_measured_indices`.
        """
        matched = np.full((len(spectra), len(wanted), len(self.new.freq)), np.nan)
        covered = np.flatnonzero(self.is_covered)
        nearest_covered = np.arange(len(self.new.freq)).clip(covered[0], covered[-1])
        for position in np.flatnonzero(indices != _ABSENT).tolist():
            index = indices[position]
            rows = ~np.isnan(spectra[:, index, 0])
            if rows.any():
                converted = convert_spectra(
                    spectra[rows, index], given[index], self.source.freq, wanted[position], self.new.freq
                )
                # Outside the source's range, all runs get the mean value at the nearest covered line. So they do not
                # differ there, and a model learns no effect from those lines.
                matched[rows, position] = np.where(self.is_covered, converted, converted.mean(axis=0)[nearest_covered])
        return matched

    def _cross_spectra(self, sensors: Array, targets: Array) -> CrossSpectra | None:
        """Return the source's cross-spectra if they cover the sensors and the lines of the new data's.

        Cross-spectra hold the phase between channels. `sensors` and `targets` are results of `_measured_indices`.
        """
        cross = self.source.cross
        if not cross or not self.new.cross:
            return None
        lines = same_lines(self.source.freq, self.new.freq)
        is_needed = np.isin(np.arange(len(sensors)), self.new.cross.channels)
        if lines is None or not np.isin(sensors[is_needed], cross.channels).all():
            self.notes.append(
                f"The prior {self.source.name} has cross-spectra of other sensors or lines, which are not used."
            )
            return None
        cross = cross.of_inputs(np.where(is_needed, sensors, _ABSENT), lines).of_targets(targets.tolist())
        # `heard` says whether each target was recorded together with the sensors, [rows, targets].
        return replace(cross, heard=cross.heard & (targets != _ABSENT))

    # Parts.

    def _fill_in_parts(self, X: Array) -> None:
        """Write the source's tables into the parts' channels of `X`."""
        unused = set(design_channels(self.source.schema))
        lacking = []
        in_other_units = []
        with_other_axes = []
        # `positions` index the part's tables among the new channels, and `indices` among the source's.
        for part, positions in part_channels(self.new.schema).items():
            wanted = [self.new.channels[position] for position in positions]
            indices = self._tables_of_part(wanted)
            unused -= set(indices)
            if not indices:
                lacking.append(part)
                continue
            converted = with_parts_in_units_of(self.source, dict.fromkeys(indices, wanted[0]), linear_units={})
            given = [converted.channels[index] for index in indices]
            if not all(_have_same_unit(channel, wanted[0]) for channel in given):
                in_other_units += given
                continue
            axes = [_same_axis(channel, given) for channel in wanted]
            if None in axes or len(given) != len(wanted):
                with_other_axes.append(part)
            tables = interpolate(converted.X[:, indices], self.source.freq, self.new.freq)
            X[:, positions] = self._completed_tables(tables, axes, positions)
        unused_parts = [part for part, indices in part_channels(self.source.schema).items() if unused >= set(indices)]
        self._note_unmatched("parts", lacking, unused_parts)
        self._note_other_units("parts", in_other_units)
        self._note(
            "describes these parts along other axes, so they are compared in the shared axes, or else by their mean",
            with_other_axes,
        )

    def _tables_of_part(self, wanted: Sequence[Channel]) -> list[int]:
        """Return the indices of the source's tables that have the name of this part, or of one of its tables."""
        # `measures` tells stiffness from damping. A table that names no part counts as a part of its own.
        part = [wanted[0].part or wanted[0].name]
        names = [channel.name for channel in wanted]
        return [
            index
            for index, channel in enumerate(self.source.channels)
            if channel.measures == wanted[0].measures
            and (
                find_name(channel.part or channel.name, part) is not None or find_name(channel.name, names) is not None
            )
        ]

    def _completed_tables(self, tables: Array, axes: Sequence[int | None], positions: Sequence[int]) -> Array:
        """Return a part's tables along the new data's axes, [rows, axes, lines].

        An axis or line that the source lacks gets the new vehicle's mean table, scaled by the ratio of the two vehicles
        in the axes and lines that they share. So the part's mean level can be compared between them.

        Args:
            tables: The source's tables of the part on the new lines, [rows, source axes, lines].
            axes: For each of the new data's tables, the index of the source's along the same axis, or None.
            positions: The indices of the new data's tables among its channels.
        """
        shared = [position for position, axis in enumerate(axes) if axis is not None]
        shared_tables = tables[:, [axis for axis in axes if axis is not None]]
        completed = np.full((len(tables), len(positions), len(self.new.freq)), np.nan)
        completed[:, shared] = np.where(self.is_covered, shared_tables, np.nan)

        in_db = self.new.channels[positions[0]].in_db
        # The new vehicle's mean tables in dB, [axes, lines], over the rows that have them.
        template = np.ma.masked_invalid(_as_levels(self.new.X[:, positions], in_db)).mean(axis=0).filled(np.nan)
        compared = _as_levels(shared_tables if shared else tables, in_db)
        compared_template = template[shared] if shared else template
        offsets = compared[..., self.is_covered].mean(axis=(1, 2)) - compared_template[:, self.is_covered].mean()
        levels = template + offsets[:, None, None]
        completed = np.where(np.isnan(completed), levels if in_db else 10 ** (levels / 20), completed)
        # A table is either complete or missing.
        return np.where(np.isnan(completed).any(axis=2, keepdims=True), np.nan, completed)

    # Conditions and design factors.

    def _covariates(self) -> Array:
        """Return the source's values of the new data's covariates, [rows, covariates].

        A value is a number in the new data's unit, or the index of its category there. NaN means unknown.
        """
        given = self.source.schema.covariates
        names = [covariate.name for covariate in given]
        values = np.full((len(self.source), len(self.new.schema.covariates)), np.nan)
        unused = dict(enumerate(names))
        lacking = []
        in_other_units = []
        for position, wanted in enumerate(self.new.schema.covariates):
            index = find_name(wanted.name, names)
            # A condition may change between the runs of a build, so it cannot serve as a design factor.
            if index is None or (wanted.role, given[index].role) == ("factor", "condition"):
                lacking.append(wanted.name)
                continue
            unused.pop(index, None)
            column = self.source.covariates[:, index]
            if wanted.categories:
                values[:, position] = self._categories(column, given[index], wanted)
                continue
            ratio = _unit_ratio(given[index], wanted)
            values[:, position] = ratio * column
            if np.isnan(ratio):
                in_other_units.append(given[index])
        self._note_unmatched("conditions or design factors", lacking, list(unused.values()))
        self._note_other_units("conditions or design factors", in_other_units)
        return values

    def _categories(self, values: Array, given: Covariate, wanted: Covariate) -> Array:
        """Return the new data's index of each value's category, or NaN if it has no such category, [rows]."""
        indices = np.full(len(values), np.nan)
        unknown = []
        for value in np.unique(values[~np.isnan(values)]):
            index = find_name(given.format_value(value), wanted.categories)
            if index is None:
                unknown.append(given.format_value(value))
            else:
                indices[values == value] = index
        lacking = [category for index, category in enumerate(wanted.categories) if index not in indices]
        self._note(f"lacks these values of {wanted.name}", lacking)
        self._note(f"has values of {wanted.name} that the new data lacks, which count as unknown", unknown)
        return indices


def _describe(channels: Sequence[Channel | Covariate]) -> str:
    return join_names([f"{channel.name} [{channel.unit or 'no unit'}]" for channel in channels])


def _have_same_unit(given: Channel, wanted: Channel) -> bool:
    return given.in_db == wanted.in_db and given.parsed_unit.agrees_with(wanted.parsed_unit)


def _same_axis(wanted: Channel, given: Sequence[Channel]) -> int | None:
    """Return the index of the table that has the same name, or else the same axis. A name may have no axis."""
    index = find_name(wanted.name, [channel.name for channel in given])
    if index is not None:
        return index
    matches = [index for index, channel in enumerate(given) if _axis(channel) == _axis(wanted)]
    return matches[0] if len(matches) == 1 and (_axis(wanted) or len(given) == 1) else None


def _axis(channel: Channel) -> str:
    match = _AXIS.search(normalise_name(channel.name))
    return match[1] if match else ""


def _as_levels(tables: Array, in_db: bool) -> Array:
    return tables if in_db else 20 * np.log10(np.abs(tables) + 1e-300)  # The addend keeps the level of zero finite.


def _unit_ratio(given: Covariate, wanted: Covariate) -> float:
    """Return the multiplier that converts a numeric covariate to the wanted unit, or NaN if there is none."""
    if given.categories:
        return np.nan
    if given.unit == wanted.unit or not given.unit or not wanted.unit:
        return 1.0
    given_unit = unit_of(given.unit)
    wanted_unit = unit_of(wanted.unit)
    # Scales of temperature differ by an offset too.
    if not given_unit or not wanted_unit or given_unit.quantity not in {wanted_unit.quantity} - {"temperature"}:
        return np.nan
    # `factor` is a unit's size in SI units.
    return given_unit.factor / wanted_unit.factor
