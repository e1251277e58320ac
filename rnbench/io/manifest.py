"""The manifest: the YAML file that says which files make a campaign, and what the files themselves do not say.

The pydantic models here validate it, and their fields are its keys, which docs/manifest.md describes for users.
`rnbench.io.draft` drafts a manifest, and `rnbench.io.campaign` follows one to make a dataset.

A campaign is a series of road tests. A build is one prototype vehicle with one set of parts, and a run is one
measurement of it. A variant is one version of a part. A curve is one signal, spectrum or column of a file. A family
names related builds, such as those of one donor car. A pattern is a path whose fields in braces stand for any text.

A line is one frequency of a spectrum. A `StrictModel` is a frozen pydantic model that refuses unknown keys.
"""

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
from rnbench.data.bands import validate_band_edges
from rnbench.io import size_limits
from rnbench.io.curves import Fact
from rnbench.io.records import DATE, FAMILY, name_key
from rnbench.utils import yamlfile
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import join_names, normalise_name

VERSION = 2  # of the manifest's format
BLANK = "FILL_IN"  # what a draft writes where the user must decide
ROLES = ("build", "run", "channel")  # what a field of a pattern or a column of a run sheet may be, beside a condition
LABELS = (*ROLES, "sheet", "dataset", "variant")  # the keys that `Curve.labels` may have

_MAX_SAMPLE_RATE_HZ = 1e7  # far above any recording of noise or vibration, so a higher rate is a typing error
# These two undo floating-point errors in evenly spaced frequencies, so that `stop` is included and 0.3 stays 0.3.
_STEP_COUNT_TOLERANCE = 1e-6
_FREQUENCY_DECIMALS = 9
_MAX_LISTED_BLANKS = 20  # in a message, which keeps it short

Item = TypeVar("Item")


def _to_lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _to_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _standard_weighting(value: Any) -> Any:
    """Rewrite a frequency weighting as "none" or as a capital letter."""
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    # "Z" is the standard letter for zero weighting.
    return "none" if word in ("none", "no", "z", "linear") else word.upper()


def _known_unit(label: str) -> str:
    if not unit_labels.parse(label):
        raise ValueError(f"{label!r} is not a known unit. Examples: Pa, g, m/s2, g2/Hz, N/mm, dB(A) re 20 uPa.")
    return label


def _known_reference(label: str) -> str:
    if not unit_labels.parse_reference(label):
        raise ValueError(f"{label!r} is not a number with its unit, such as 20 uPa or 1e-6 m/s2.")
    return label


def _known_quantity(name: str) -> str:
    if name not in unit_labels.REFERENCES:
        raise ValueError(unknown_name_message("quantity", name, unit_labels.REFERENCES))
    return name


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not a known encoding. Examples: utf-8, cp1250, cp1251, cp949.") from None
    return codecs.lookup(name).name


def _shorthand(field: str) -> BeforeValidator:
    """Return a validator that lets a bare name stand for a mapping that has only this field."""
    return BeforeValidator(lambda value: {field: value} if isinstance(value, str) else value)


# `AnyCase[T]` accepts a text in any letter case. `OneOrMore[T]` is a list, for which a single item or nothing may be
# written.
AnyCase = Annotated[Item, BeforeValidator(_to_lower_case)]
OneOrMore = Annotated[list[Item], BeforeValidator(_to_list)]
Name = Annotated[str, Field(min_length=1)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]


class Conventions(yamlfile.StrictModel):
    """What the numbers of a curve mean, where its file does not say. Anything that is not stated is None.

    Attributes:
        quantity: What is measured, such as "pressure". It follows from the unit, and is checked against it.
        unit: The unit of the numbers, such as "g" or "dB(A) re 20 uPa".
        db_reference: The reference of levels whose unit is a bare "dB".
        spectrum: Whether a spectrum holds amplitudes, powers, a power spectral density or the square root of one.
        scaling: How a spectrum gives the amplitude of a sine.
        weighting: The frequency weighting, which the import removes.
        window: The window with which a spectrum was computed.
        window_correction: Whether a spectrum was corrected for the window's amplitude or for its energy.
        line_width: The bandwidth of each spectral line, such as "0.5 Hz" or "1/3 octave".
        calibration: The factor from the file's numbers to `unit`.
        rate: The sample rate of a time signal, in Hz.
        override: Whether to believe the manifest where the file says otherwise.
    """

    quantity: Annotated[AnyCase[str], AfterValidator(_known_quantity)] | None = None
    unit: Annotated[str, AfterValidator(_known_unit)] | None = None
    db_reference: Annotated[str, AfterValidator(_known_reference)] | None = None
    spectrum: AnyCase[Literal["linear", "power", "psd", "asd"]] | None = None
    scaling: AnyCase[Literal["rms", "peak", "peak-to-peak", "half-peak"]] | None = None
    weighting: Annotated[Literal["none", "A", "B", "C"], BeforeValidator(_standard_weighting)] | None = None
    window: AnyCase[Literal["none", "hann", "hamming", "blackman", "flattop"]] | None = None
    window_correction: AnyCase[Literal["amplitude", "energy"]] | None = None
    line_width: Annotated[AnyCase[str], Field(pattern=r"^(1/[1-9]\d* octave|\d*\.?\d*[1-9]\d*( ?hz)?)$")] | None = None
    calibration: PositiveFloat | None = None
    rate: Annotated[float, Field(gt=0, le=_MAX_SAMPLE_RATE_HZ)] | None = None
    override: bool | None = None

    @cached_property
    def stated(self) -> dict[str, Any]:
        """The conventions that are given, by name."""
        values = {name: getattr(self, name) for name in Conventions.model_fields}
        return {name: value for name, value in values.items() if value is not None}


def declared_facts(stated: dict[str, Any]) -> list[Fact]:
    """Return the conventions that a manifest states as facts, with all that their unit and dB reference imply.

    A fact is one convention with its value and its origin. `stated` is as in `Conventions.stated`.
    """
    conventions = [(name, value) for name, value in stated.items() if name not in ("unit", "db_reference")]
    conventions += unit_labels.parse(stated.get("unit", "")).items()
    if "db_reference" in stated:
        conventions += unit_labels.parse_reference(stated["db_reference"]).items()
    return [Fact(name, value, "the manifest") for name, value in conventions]


class ChannelEntry(Conventions):
    """A measured channel, with the conventions that hold for it alone.

    Attributes:
        name: Its name in the dataset.
        aliases: Its other spellings in the files, in which `*` stands for any text.
        part: The part of the vehicle that it belongs to.
    """

    name: Name
    aliases: OneOrMore[Name] = Field(default_factory=list)
    part: str = ""

    @cached_property
    def keys(self) -> set[str]:
        """Its name and aliases, in the form in which names are compared."""
        return {normalise_name(name) for name in (self.name, *self.aliases)}

    def matches_any(self, keys: set[str]) -> bool:
        """Return whether any of these names, given as keys, is the channel's name or fits one of its aliases.

        A key is a `normalise_name`, which ignores case and spacing.
        """
        # Only the star is special. Brackets and question marks occur in names.
        patterns = [
            normalise_name(alias).replace("[", "[[]").replace("?", "[?]") for alias in self.aliases if "*" in alias
        ]
        return bool(self.keys & keys) or any(fnmatchcase(name, pattern) for pattern in patterns for name in keys)


NamedChannel = Annotated[ChannelEntry, _shorthand("name")]


class Sheet(yamlfile.StrictModel):
    """The location of a build sheet (a row for each build) or a run sheet (a row for each run).

    Attributes:
        file: The text file or workbook.
        sheet: The worksheet. By default, the first that has the column of builds.
        column: The heading of the column of builds. By default, Build.
        encoding: The encoding of a text file. By default it is detected.
        decimal: The decimal mark, for numbers that do not show it.
    """

    file: Name
    sheet: str = ""
    column: str = ""
    encoding: Encoding | None = None
    decimal: AnyCase[Literal["point", "comma"]] | None = None


class RunFile(yamlfile.StrictModel):
    """One row of `file_list`: a measurement file, with what a pattern would otherwise read from its name.

    Attributes:
        file: The path of the file.
        build: Its build. It may be left out if the file's worksheets or rows give it.
        run: Its run. Files of the same build and run are joined.
        channel: The name of its channel, if it holds one.
        conditions: The value of each condition, by the condition's name.
    """

    file: Name
    build: Name | None = None
    run: Name | None = None
    channel: Name | None = None
    conditions: dict[Name, str] = Field(default_factory=dict)


class Files(Conventions):
    """Files that are read in the same way.

    Attributes:
        files: A pattern for their paths, such as "runs/{build}_{run}.uff".
        sheet: A pattern for the worksheets, TDMS groups or Testlab datasets to read. By default, all.
        decimal: The decimal mark, for numbers that do not show it.
        encoding: The encoding of their text, if it is detected wrongly.
    """

    files: str = ""
    sheet: str = ""
    decimal: AnyCase[Literal["point", "comma"]] | None = None
    encoding: Encoding | None = None


class Runs(Files):
    """One set of measurement files. They are found by `files`, by `run_sheet`, by both, or else by `file_list`.

    Attributes:
        run_sheet: A table with a row for each file or run.
        file_list: The same rows, written in the manifest.
        use: Whether to read the time signals or the spectra, for files that hold both.
        channels: Conventions of single channels, which hold for these files only.
    """

    run_sheet: Annotated[Sheet, _shorthand("file")] | None = None
    file_list: Annotated[list[RunFile], Field(max_length=size_limits.FILES)] = Field(default_factory=list)
    use: AnyCase[Literal["time", "spectrum"]] | None = None
    channels: OneOrMore[NamedChannel] = Field(default_factory=list)

    @pydantic.model_validator(mode="after")
    def _check_one_way_to_find_files(self) -> Self:
        if bool(self.files or self.run_sheet) == bool(self.file_list):
            raise ValueError("Give `files` (such as runs/{build}_{run}.uff), `run_sheet` or both, or else `file_list`.")
        return self


class PartEntry(Files):
    """A part whose variants differ between builds. Its `files` are the suppliers' tables of those variants.

    Attributes:
        name: Its name in the dataset.
        column: The heading of its column in the build sheet. By default, its name.
        curves: The columns of the tables to use. By default, all of stiffness, damping or force.
        at: The channels or measurement points whose motion loads it.
        velocity: The velocity amplitude in m/s at which a damper's curve is converted to viscous damping.
    """

    name: Name
    column: str = ""
    curves: OneOrMore[Name] = Field(default_factory=list)
    at: OneOrMore[Name] = Field(default_factory=list)
    velocity: PositiveFloat = 0.05


class Grid(yamlfile.StrictModel):
    """Evenly spaced spectral lines from `start` up to and including `stop`, in Hz."""

    start: PositiveFloat
    stop: PositiveFloat
    step: PositiveFloat


class Manifest(yamlfile.StrictModel):
    """The description of a whole campaign.

    Attributes:
        version: The version of the format. With 1, dates, families and cross-spectra are not read.
        frequencies: The centres of the dataset's spectral lines, in Hz. The file may give them as a `Grid`.
        runs: The sets of measurement files.
        target: The channels to predict.
        channels: The measured inputs. By default, all other channels, without the microphones if a target is one.
        exclude: The names of the runs and builds to leave out.
        build_sheet: The table of each build's parts and design factors.
        parts: The parts whose variants differ between builds.
        conditions: The labels of what describes how a run was driven, such as "speed [km/h]".
        factors: The labels of the properties of a build that are not parts, such as "Tyre".
        bands: The lower and upper edge in Hz of each band, in place of the default bands boom, rumble and cavity.
        dates: The order of day, month and year where the dates do not show it, or "ignore".
        cross_spectra: Whether to keep cross-spectra.
        simulated: Whether to mark the data as simulated.
    """

    version: Annotated[int, Field(ge=1, le=VERSION)] = VERSION
    frequencies: Annotated[list[PositiveFloat], Field(min_length=2, max_length=size_limits.LINES)]
    runs: OneOrMore[Annotated[Runs, _shorthand("files")]] = Field(default_factory=list)
    target: OneOrMore[NamedChannel] = Field(default_factory=list)
    channels: OneOrMore[NamedChannel] | None = None
    exclude: OneOrMore[Name] = Field(default_factory=list)
    build_sheet: Annotated[Sheet, _shorthand("file")] | None = None
    parts: OneOrMore[Annotated[PartEntry, _shorthand("name")]] = Field(default_factory=list)
    conditions: OneOrMore[Name] = Field(default_factory=list)
    factors: OneOrMore[Name] = Field(default_factory=list)
    bands: dict[str, tuple[float, float]] | None = None
    dates: AnyCase[Literal["day-first", "month-first", "year-first", "ignore"]] | None = None
    cross_spectra: bool = True
    simulated: bool = False

    @pydantic.field_validator("frequencies", mode="before")
    @classmethod
    def _expand_grid(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        grid = Grid.model_validate(value)
        steps = (grid.stop - grid.start) / grid.step
        size_limits.check(steps + 1, size_limits.LINES, "lines", "Take a larger step.")
        line_count = int(max(steps, 0) + _STEP_COUNT_TOLERANCE) + 1
        return (grid.start + grid.step * np.arange(line_count)).round(_FREQUENCY_DECIMALS).tolist()

    @pydantic.model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (np.diff(self.freq) <= 0).any():
            raise ValueError("`frequencies` must increase.")
        if not (self.runs or self.parts or (self.build_sheet and self.factors)):
            raise ValueError("Give `runs`, `parts` or both, or a `build_sheet` and its `factors`.")
        if self.parts and not self.build_sheet:
            raise ValueError("`parts` need a `build_sheet` that names each build's variants.")
        channel_keys = [normalise_name(channel.name) for channel in self.named_channels]
        if channel_keys and not self.runs:
            raise ValueError("`target` and `channels` need `runs` to be read from.")
        if len(set(channel_keys)) < len(channel_keys):
            raise ValueError("A channel is listed twice, or is both the target and an input.")
        covariate_keys = list(map(name_key, self.covariate_labels))
        if len(set(covariate_keys)) < len(covariate_keys):
            raise ValueError("A name is listed twice in `conditions` and `factors`.")
        reserved = [name for name in covariate_keys if name in (*ROLES, DATE, FAMILY)]
        if reserved:
            raise ValueError(
                f"{join_names(reserved)} has a meaning of its own. Take it out of `conditions` and `factors`."
            )
        if self.version == 1 and self.needs_version_2:
            raise ValueError("These keys need `version: 2`.")
        validate_band_edges(self.bands, self.freq)
        return self

    @property
    def freq(self) -> Array:
        """The centres of the dataset's lines in Hz, [lines]."""
        return np.array(self.frequencies)

    @property
    def named_channels(self) -> list[ChannelEntry]:
        """The channels that are named, with the targets first."""
        return [*self.target, *(self.channels or [])]

    @property
    def covariate_labels(self) -> list[str]:
        """The labels of the conditions and of the design factors."""
        return [*self.conditions, *self.factors]

    @property
    def sheets(self) -> list[Sheet]:
        """The build sheet and the run sheets."""
        return [sheet for sheet in (self.build_sheet, *(source.run_sheet for source in self.runs)) if sheet]

    @property
    def keeps_cross_spectra(self) -> bool:
        """Whether the import keeps cross-spectra."""
        return self.cross_spectra and self.version > 1

    @property
    def needs_version_2(self) -> bool:
        """Whether the manifest uses anything that version 1 of the format lacks."""
        has_load_points = any(part.at for part in self.parts)
        return bool(self.covariate_labels or self.bands or self.dates or len(self.target) > 1 or has_load_points)


def read_manifest(path: Path) -> Manifest:
    """Read and validate a manifest. One that still has the blanks of a draft is refused."""
    # All values stay text until they are validated, so that a name such as `no` or `1.10` is kept as it was typed.
    fields = yamlfile.read(path, as_text=True)
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a manifest. `rnbench inspect FOLDER` drafts one.")
    blanks = list(_blank_locations(fields, ""))
    if blanks:
        locations = join_names(blanks, _MAX_LISTED_BLANKS)
        raise InputError(f"{path}: Replace {BLANK} in {locations}. The comment beside each says how.")
    return yamlfile.validate(Manifest, fields, path)


def _blank_locations(value: Any, location: str) -> Iterator[str]:
    """Yield the location, such as "runs.0.unit", of each blank in a YAML value that is itself at `location`."""
    if isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for name, child in children:
            yield from _blank_locations(child, f"{location}.{name}" if location else str(name))
    elif BLANK in str(value):
        yield location
