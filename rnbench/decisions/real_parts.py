"""Real hardware to fit to a design: a variant that a build had, such as the soft top mount, or a supplier's new one.

A build is one prototype. A component, such as a strut, is described by tables of stiffness or damping against
frequency. The model counts its stiffness and its damping as two parts, so a real part may replace both. A part's level
is the mean of its tables in dB. Each table, such as that of one axis, is one of the model's input channels, and has a
value for each line (frequency). A design describes a build that may not exist, by the levels and tables of its parts.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rnbench.data import Array
from rnbench.data.part_variants import component_of
from rnbench.data.parts import design_channels, part_channels, table_levels, tables_of_parts
from rnbench.decisions.requests import LARGEST_UNTESTED_FACTOR, index_of
from rnbench.io.cells import NUMBER, may_have_thousands_separator, to_number
from rnbench.io.curves import Curve
from rnbench.io.problems import errors_located_at
from rnbench.io.readers import SUFFIXES
from rnbench.io.supplier_tables import SupplierTable, read_supplier_table, table_of_curves
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import find_name, printable

PartSource = str | os.PathLike[str]

# A file's name, and then any variant in it, as in "mounts.xlsx:soft".
_FILE_AND_VARIANT = re.compile(
    rf"(?P<file>.+?(?:{'|'.join(map(re.escape, SUFFIXES))}))(?::(?P<variant>[^/\\]+))?", re.IGNORECASE
)
# A single value, as in "900 N/mm".
_VALUE_AND_UNIT = re.compile(rf"(?P<value>{NUMBER})\s*(?P<unit>\D*)")


@dataclass(frozen=True)
class RealPart:
    """One variant of a component.

    Attributes:
        component: The component's name.
        name: The variant's name, or where its tables came from.
        parts: The indices of the model's parts that it replaces.
        tables: Its tables in dB, [tables of all parts, lines], with NaN for those of other parts.
        levels: The levels of its `parts` in dB, relative to the average build.
        notes: Sentences on what was assumed in reading it.
    """

    component: str
    name: str
    parts: list[int]
    tables: Array
    levels: Array
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return printable(f"{self.component}: {self.name}")

    def fitted_to(self, designs: Designs, is_chosen: Array | None = None) -> Designs:
        """Return the designs with this variant in place: in all of them, or in those of a mask, [designs]."""
        rows = np.arange(len(designs)) if is_chosen is None else np.flatnonzero(is_chosen)
        if not len(rows):
            return designs
        parts = designs.parts.copy()
        parts[rows[:, None], self.parts] = self.levels
        tables = designs.tables_or_nan(self.tables.shape)
        tables[rows] = np.where(np.isnan(self.tables), tables[rows], self.tables)
        return replace(designs, parts=parts, tables=tables)


class PartCatalogue:
    """The components of a fitted model, and the named variants that its builds had.

    Attributes:
        parts_of: The indices of each component's parts, by its name.
    """

    def __init__(self, fitted: FittedModel) -> None:
        self._fitted = fitted
        schema = fitted.schema
        self._channels = [schema.channels[index] for index in design_channels(schema)]
        self._tables_of_parts = tables_of_parts(schema)
        self._tested = table_levels(schema, fitted.history.tables)  # [builds, tables, lines]
        self.parts_of: dict[str, list[int]] = {}
        for part, channels in enumerate(part_channels(schema).values()):
            self.parts_of.setdefault(component_of(schema.channels[channels[0]]), []).append(part)

    def named_variants(self, component: str, parts: list[int] | None = None) -> list[RealPart]:
        """Return the named variants of a component, or of only some of its parts, in the order of the builds.

        A variant's tables are the mean of those of the builds that had it.
        """
        parts = self.parts_of[component] if parts is None else parts
        tested = self._tested[:, self._tables(parts)]
        # `about.variants` has the name of each build's variant, which is "" if it is not known.
        names = np.array(self._fitted.about.variants.get(component, [""] * len(tested)))
        is_known = (names != "") & ~np.isnan(tested).any(axis=(1, 2))
        return [
            self._real_part(component, name, parts, tested[is_known & (names == name)].mean(axis=0))
            for name in dict.fromkeys(names[is_known].tolist())
        ]

    def distances(self, variant: RealPart, build: int | None) -> Array:
        """Return how far each of a variant's parts differs at most from that of one build, in dB, [its parts].

        `build` is the build's index, or None for the average of the builds.
        """
        tables = np.nanmean(self._tested, axis=0) if build is None else self._tested[build]
        differences = np.abs(variant.tables - tables)
        return np.array([differences[self._tables_of_parts[part]].max() for part in variant.parts])

    def requested(self, sources: Mapping[str, PartSource]) -> list[RealPart]:
        """Resolve the argument `part` of `whatif`: a variant's name, a supplier's file or a value for each part."""
        self._fitted.require_spectra()  # This refuses an old model file, which kept only band levels.
        real_parts = [self._requested(name, source) for name, source in sources.items()]
        parts = [part for real_part in real_parts for part in real_part.parts]
        if len(set(parts)) < len(parts):
            raise InputError(f"A part is named twice in {', '.join(sources)}. Give each one variant.")
        return real_parts

    def _requested(self, name: str, source: PartSource) -> RealPart:
        # "strut" stands for the whole component, and "strut damping" for one of its two parts.
        choices = {part: [index] for index, part in enumerate(self._fitted.about.parts)} | self.parts_of
        label = list(choices)[index_of("part", name, list(choices))]
        parts = choices[label]
        component = component_of(self._channels[self._tables(parts)[0]])
        variants = self.named_variants(component, parts)
        text = os.fspath(source) if isinstance(source, os.PathLike) else str(source).strip()
        index = None if isinstance(source, os.PathLike) else find_name(text, [variant.name for variant in variants])
        if index is not None:
            return replace(variants[index], component=label)
        with errors_located_at(label):
            shown, table = self._read(text, parts, [variant.name for variant in variants])
            self._check_plausible(shown, parts, table.levels)
        notes = tuple(printable(f"{note}: {label}.") for note in table.notes)
        return replace(self._real_part(label, shown, parts, table.levels), notes=notes)

    def _read(self, text: str, parts: list[int], variant_names: list[str]) -> tuple[str, SupplierTable]:
        """Read a file, or a value with its unit, for some parts. Return its short name and its tables.

        `variant_names` are the known variants, which a message offers if the text is neither.
        """
        channels = [self._channels[table] for table in self._tables(parts)]
        freq = self._fitted.schema.freq
        file = _FILE_AND_VARIANT.fullmatch(text)
        if file:
            path = Path(file["file"]).expanduser()
            variant = (file["variant"] or "").strip()
            shown = f"{variant} in {path.name}" if variant else path.name
            return shown, read_supplier_table(path, variant, channels, freq)
        value = _VALUE_AND_UNIT.fullmatch(text)
        curve = _curve_of_value(value["value"], value["unit"]) if value else None
        if curve is not None and curve.quantity:
            return text, table_of_curves([curve], channels, freq)
        if variant_names:
            cause = unknown_name_message("variant", text, variant_names)
        else:
            cause = f"The model's data names no variants of it, so no {text!r}."
        raise InputError(
            f"{cause} You can also give a supplier's table, such as mount.csv or mount.xlsx, or a value with its "
            "unit, such as 900 N/mm. For a scale factor, use --scale."
        )

    def _check_plausible(self, shown: str, parts: list[int], levels: Array) -> None:
        """Refuse tables, [tables of these parts, lines], that lie so far from the tested ones that a unit is wrong."""
        tables = self._tables(parts)
        nearest = levels.clip(np.nanmin(self._tested[:, tables], axis=0), np.nanmax(self._tested[:, tables], axis=0))
        excess = levels - nearest
        table, line = np.unravel_index(np.abs(excess).argmax(), excess.shape)
        factor = 10 ** (abs(excess[table, line]) / 20)
        if factor > LARGEST_UNTESTED_FACTOR:
            direction = "higher" if excess[table, line] > 0 else "lower"
            raise InputError(
                f"In {shown}, {self._channels[tables[table]].name} at {self._fitted.schema.freq[line]:g} Hz is "
                f"{factor:,.1f} times {direction} than in any build, and the builds cannot answer for that. "
                "Check the unit, the decimal mark and the order of the axes."
            )

    def _tables(self, parts: list[int]) -> list[int]:
        """Return the indices of these parts' tables among the tables of all parts."""
        return [table for part in parts for table in self._tables_of_parts[part]]

    def _real_part(self, component: str, name: str, parts: list[int], levels: Array) -> RealPart:
        """Make a variant from the tables of some parts, [their tables, lines]. `centre` has the average levels."""
        tables = np.full(self._tested.shape[1:], np.nan)
        tables[self._tables(parts)] = levels
        part_levels = np.array([tables[self._tables_of_parts[part]].mean() for part in parts])
        return RealPart(component, name, parts, tables, part_levels - self._fitted.history.centre[parts])


def _curve_of_value(number: str, unit: str) -> Curve:
    if "," in number and may_have_thousands_separator(number):
        raise InputError(f"The comma in {number} may separate decimals or thousands. Write the number without it.")
    return Curve("", "values", np.array([to_number(number, "," if "," in number else ".")]), unit=unit.strip())
