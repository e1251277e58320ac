"""The manifest: which files make a campaign, and what the files themselves do not say."""

import codecs
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat

from rnbench.data import Array, unit_labels
from rnbench.data.schema import checked_edges
from rnbench.io import size_limits
from rnbench.io.curves import Fact
from rnbench.io.records import DATE, FAMILY, name_key
from rnbench.utils import yamlfile
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import key, listed

VERSION = 2
BLANK = "FILL_IN"
ROLES = ("build", "run", "channel")  # what a field of a pattern or a column of a run sheet may be, beside a condition
LABELS = (*ROLES, "sheet", "dataset", "variant")  # all that a file may say of a curve
Item = TypeVar("Item")


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _weighting(value: Any) -> Any:
    word = _lower(value)
    return "none" if word in ("none", "no", "z", "linear") else word.upper() if isinstance(word, str) else word


def _known_unit(label: str) -> str:
    if not unit_labels.parse(label):
        raise ValueError(f"{label!r} is not a known unit. Examples: Pa, g, m/s2, g2/Hz, N/mm, dB(A) re 20 uPa.")
    return label


def _known_reference(label: str) -> str:
    if not unit_labels.reference(label):
        raise ValueError(f"{label!r} is not a number with its unit, such as 20 uPa or 1e-6 m/s2.")
    return label


def _known_quantity(name: str) -> str:
    if name not in unit_labels.REFERENCES:
        raise ValueError(unknown("quantity", name, unit_labels.REFERENCES))
    return name


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not a known encoding. Examples: utf-8, cp1250, cp1251, cp949.") from None
    return codecs.lookup(name).name


def _shorthand(field: str) -> BeforeValidator:
    """Lets a bare name stand for a mapping that has only this field."""
    return BeforeValidator(lambda value: {field: value} if isinstance(value, str) else value)


Word = Annotated[Item, BeforeValidator(_lower)]
Several = Annotated[list[Item], BeforeValidator(lambda v: [] if v is None else v if isinstance(v, list) else [v])]
Name = Annotated[str, Field(min_length=1)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]


class Conventions(yamlfile.Strict):
    """What the numbers of a curve mean, where its file does not say."""

    quantity: Annotated[Word[str], AfterValidator(_known_quantity)] | None = None
    unit: Annotated[str, AfterValidator(_known_unit)] | None = None
    db_reference: Annotated[str, AfterValidator(_known_reference)] | None = None
    spectrum: Word[Literal["linear", "power", "psd", "asd"]] | None = None
    scaling: Word[Literal["rms", "peak", "peak-to-peak", "half-peak"]] | None = None
    weighting: Annotated[Literal["none", "A", "B", "C"], BeforeValidator(_weighting)] | None = None
    window: Word[Literal["none", "hann", "hamming", "blackman", "flattop"]] | None = None
    window_correction: Word[Literal["amplitude", "energy"]] | None = None
    line_width: Annotated[Word[str], Field(pattern=r"^(1/[1-9]\d* octave|\d*\.?\d*[1-9]\d*( ?hz)?)$")] | None = None
    calibration: PositiveFloat | None = None  # `unit`s for each 1 in the file
    rate: Annotated[float, Field(gt=0, le=1e7)] | None = None
    override: bool | None = None  # believe the manifest where the file says otherwise

    @cached_property
    def stated(self) -> dict[str, Any]:
        """The conventions that are given, by name."""
        return {name: value for name in Conventions.model_fields if (value := getattr(self, name)) is not None}


def declared_facts(stated: dict[str, Any]) -> list[Fact]:
    """The stated conventions as facts, with all that their unit and reference imply."""
    said = [(name, value) for name, value in stated.items() if name not in ("unit", "db_reference")]
    said += unit_labels.parse(stated.get("unit", "")).items()
    said += unit_labels.reference(stated["db_reference"]).items() if "db_reference" in stated else ()
    return [Fact(name, value, "the manifest") for name, value in said]


class ChannelEntry(Conventions):
    """A channel, with its other spellings in the files. A `*` in an alias stands for any text."""

    name: Name
    aliases: Several[Name] = Field(default_factory=list)
    part: str = ""

    @cached_property
    def keys(self) -> set[str]:
        """Its name and aliases, in the form in which names are compared."""
        return {key(name) for name in (self.name, *self.aliases)}

    def answers_to(self, keys: set[str]) -> bool:
        """Whether any of these keys is its name, or fits one of its aliases."""
        # Only the star is special. Brackets and question marks occur in names.
        patterns = [key(alias).replace("[", "[[]").replace("?", "[?]") for alias in self.aliases if "*" in alias]
        return bool(self.keys & keys) or any(fnmatchcase(name, pattern) for pattern in patterns for name in keys)


NamedChannel = Annotated[ChannelEntry, _shorthand("name")]


class Sheet(yamlfile.Strict):
    """Where a build sheet or a run sheet is."""

    file: Name
    sheet: str = ""  # by default, the first that has the column
    column: str = ""  # the heading above the builds' names
    encoding: Encoding | None = None
    decimal: Word[Literal["point", "comma"]] | None = None


class RunFile(yamlfile.Strict):
    """One measurement file, with what its name does not say."""

    file: Name
    build: Name | None = None  # may be left out if the file's worksheets or rows give it
    run: Name | None = None
    channel: Name | None = None
    conditions: dict[Name, str] = Field(default_factory=dict)


class Files(Conventions):
    """Files that are read in the same way."""

    files: str = ""
    sheet: str = ""
    decimal: Word[Literal["point", "comma"]] | None = None
    encoding: Encoding | None = None  # for text whose encoding is detected wrongly


class Runs(Files):
    """One set of measurement files."""

    run_sheet: Annotated[Sheet, _shorthand("file")] | None = None
    file_list: Annotated[list[RunFile], Field(max_length=size_limits.FILES)] = Field(default_factory=list)
    use: Word[Literal["time", "spectrum"]] | None = None  # for files that hold both
    channels: Several[NamedChannel] = Field(default_factory=list)  # conventions that hold for these files only

    @pydantic.model_validator(mode="after")
    def _one_way_to_find_files(self) -> Self:
        if bool(self.files or self.run_sheet) == bool(self.file_list):
            raise ValueError("Give `files` (such as runs/{build}_{run}.uff), `run_sheet` or both, or else `file_list`.")
        return self


class PartEntry(Files):
    """A part whose variants differ between builds, and its suppliers' tables."""

    name: Name
    column: str = ""  # of the build sheet; by default the part's name
    curves: Several[Name] = Field(default_factory=list)
    at: Several[Name] = Field(default_factory=list)  # the channels or points whose motion loads it
    velocity: PositiveFloat = 0.05  # m/s, at which a damper's rate is taken


class Grid(yamlfile.Strict):
    """Evenly spaced lines, in Hz."""

    start: PositiveFloat
    stop: PositiveFloat
    step: PositiveFloat


class Manifest(yamlfile.Strict):
    """A whole campaign. docs/manifest.md describes each key."""

    version: Annotated[int, Field(ge=1, le=VERSION)] = VERSION
    frequencies: Annotated[list[PositiveFloat], Field(min_length=2, max_length=size_limits.LINES)]
    runs: Several[Annotated[Runs, _shorthand("files")]] = Field(default_factory=list)
    target: Several[NamedChannel] = Field(default_factory=list)
    channels: Several[NamedChannel] | None = None  # by default, all that were measured but other microphones
    exclude: Several[Name] = Field(default_factory=list)  # runs and builds
    build_sheet: Annotated[Sheet, _shorthand("file")] | None = None
    parts: Several[Annotated[PartEntry, _shorthand("name")]] = Field(default_factory=list)
    conditions: Several[Name] = Field(default_factory=list)
    factors: Several[Name] = Field(default_factory=list)
    bands: dict[str, tuple[float, float]] | None = None
    dates: Word[Literal["day-first", "month-first", "year-first", "ignore"]] | None = None
    cross_spectra: bool = True
    simulated: bool = False

    @pydantic.field_validator("frequencies", mode="before")
    @classmethod
    def _even_grid(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        grid = Grid.model_validate(value)
        steps = (grid.stop - grid.start) / grid.step
        size_limits.check(steps + 1, size_limits.LINES, "lines", "Take a larger step.")
        return (grid.start + grid.step * np.arange(int(max(steps, 0) + 1e-6) + 1)).round(9).tolist()

    @pydantic.model_validator(mode="after")
    def _fits_together(self) -> Self:
        names = [key(channel.name) for channel in self.measured]
        recorded = list(map(name_key, self.recorded))
        reserved = [name for name in recorded if name in (*ROLES, DATE, FAMILY)]
        for broken, message in (
            ((np.diff(self.freq) <= 0).any(), "`frequencies` must increase."),
            (not self.runs and not self.parts, "Give `runs`, `parts` or both."),
            (self.parts and not self.build_sheet, "`parts` need a `build_sheet` that names each build's variants."),
            (names and not self.runs, "`target` and `channels` need `runs` to be read from."),
            (len(set(names)) < len(names), "A channel is listed twice, or is both the target and an input."),
            (len(set(recorded)) < len(recorded), "A name is listed twice in `conditions` and `factors`."),
            (reserved, f"{listed(reserved)} has a meaning of its own. Take it out of `conditions` and `factors`."),
            (self.version == 1 and self.needs_version_2, "These keys need `version: 2`."),
        ):
            if broken:
                raise ValueError(message)
        checked_edges(self.bands, self.freq)
        return self

    @property
    def freq(self) -> Array:
        """The centres of the dataset's lines in Hz, [lines]."""
        return np.array(self.frequencies)

    @property
    def measured(self) -> list[ChannelEntry]:
        """The channels that are named, with the targets first."""
        return [*self.target, *(self.channels or [])]

    @property
    def recorded(self) -> list[str]:
        """The conditions and factors."""
        return [*self.conditions, *self.factors]

    @property
    def sheets(self) -> list[Sheet]:
        """The build sheet and the run sheets."""
        return [sheet for sheet in (self.build_sheet, *(source.run_sheet for source in self.runs)) if sheet]

    @property
    def keeps_phase(self) -> bool:
        return self.cross_spectra and self.version > 1

    @property
    def needs_version_2(self) -> bool:
        has_loads = any(part.at for part in self.parts)
        return bool(self.recorded or self.bands or self.dates or len(self.target) > 1 or has_loads)


def read_manifest(path: Path) -> Manifest:
    """The manifest in a YAML file. One that still has the blanks of a draft is refused."""
    fields = yamlfile.read(path, as_text=True)
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a manifest. `rnbench inspect FOLDER` drafts one.")
    if blanks := list(_blanks(fields, "")):
        raise InputError(f"{path}: Replace {BLANK} in {listed(blanks, 20)}. The comment beside each says how.")
    return yamlfile.validate(Manifest, fields, path)


def _blanks(value: Any, place: str) -> Iterator[str]:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _blanks(inner, f"{place}.{name}" if place else str(name))
    elif BLANK in str(value):
        yield place
