"""Reads builds, runs, conditions and channels from the names of files and worksheets, by one rule.

The rule: a word of a name is filled in only if it says what it is, and any other word that differs between the files
becomes a blank for the user. These words say what they are:

    {build}     a build that a sheet lists, or a name such as B01 or Proto3
    {run}       run2, r2, rep2, repeat2, take2 or lauf2
    {speed}     a number with its unit, such as 50kmh; likewise a pressure, engine speed, torque or load
    {road}      a road surface, such as rough or cobbles
    {channel}   the name of the file's only channel

Nothing else is guessed. If the runs of one build were given two names, they could be in both the training set and the
test set, and the measured errors would be too optimistic.

A name is a list of `Word`s. So is a pattern, such as `{build}_{FILL_IN}_r{run}.csv`, whose words are fixed text,
fields (in braces) and blanks.

A build is one prototype vehicle, and a run is one measurement of it. A condition, such as the speed, says how a run was
driven. The patterns go into a manifest, the YAML file that describes an import. A key of a name is its
`normalise_name`, which ignores letter case, spacing, underscores and leading zeros.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from rnbench.data.covariates import parse_number_and_unit
from rnbench.io.draft.yaml_lines import relative_path
from rnbench.io.inspection import FileSurvey
from rnbench.io.manifest import BLANK, ROLES
from rnbench.utils.names import normalise_name

_SEPARATOR = re.compile(r"([ _/-]+)")
# The most words that one build, channel or road may span. A larger value only takes more time.
_LONGEST_PHRASE = 6
# A whole word such as B01 or Proto3: before and after it there is a separator, or nothing.
_TYPICAL_BUILD = re.compile(r"(?<![^ _/-])(?:b|(?:build|proto|prototype)[ _-]?)\d{1,3}(?![^ _/-])", re.IGNORECASE)
_RUN = re.compile(r"(?:run|r|rep|repeat|take|lauf)[ _-]?(?P<number>\d+)", re.IGNORECASE)
_SURFACES = (
    "rough|smooth|coarse|fine|asphalt|tarmac|concrete|cobbles?|cobblestones?|pave|gravel|chipseal|belgian|highway"
    "|motorway|grob|glatt|beton|pflaster"
)
_ROAD = re.compile(rf"(very[ _-]?)?({_SURFACES})([ _-]?({_SURFACES}))*", re.IGNORECASE)
_NUMBER_WITH_UNIT = re.compile(r"(?P<number>\d+(?:[.,]\d+)?)[ _-]?(?P<unit>km[ _-]h|[a-z]+)", re.IGNORECASE)
# Temperatures are not read, because a minus sign in a name cannot be told from a separator.
_CONDITION_BY_UNIT = {
    "km/h": "speed",
    "mph": "speed",
    "bar": "pressure",
    "psi": "pressure",
    "kPa": "pressure",
    "rpm": "engine speed",
    "Nm": "torque",
    "kg": "load",
}


class Word(NamedTuple):
    """One word of a name, or several words that have one meaning, such as `very_rough`.

    Attributes:
        text: The word as it is written, such as "50kmh".
        separator: The text between it and the next word. For a file's last word, the suffix.
        field: What it stands for, such as "speed". It is empty if the word does not say.
        value: The part of the text that is the field's value, such as "50".
        unit: The unit of the value, such as "km/h".
    """

    text: str
    separator: str = ""
    field: str = ""
    value: str = ""
    unit: str = ""

    @property
    def in_pattern(self) -> str:
        """The word as a pattern writes it, such as "{speed}kmh"."""
        return self.text.replace(self.value, f"{{{self.field}}}", 1) if self.field else self.text

    @property
    def is_condition(self) -> bool:
        """Whether the word says how a run was driven."""
        return self.field not in ("", BLANK, *ROLES)  # `ROLES` are "build", "run" and "channel".

    @property
    def label(self) -> str:
        """The field's name with its unit, as in "speed [km/h]"."""
        return f"{self.field} [{self.unit}]" if self.unit else self.field

    def as_fixed_text(self) -> "Word":
        """Return the word without its meaning."""
        return Word(self.text, self.separator)


Name: TypeAlias = list[Word]


def read_file_names(files: list[FileSurvey], folder: Path, base: Path, listed_builds: set[str]) -> dict[Path, Name]:
    """Split the path of each file into words, and mark those that say what they are.

    Args:
        files: The measurement files.
        folder: The inspected folder. The path that leads to it is fixed text.
        base: The manifest's folder, from which the paths start.
        listed_builds: The `normalise_name` of every build that the build sheet or the run sheet lists.

    Returns:
        The name of each file, by its path.
    """
    stems = [relative_path(file.path.with_suffix(""), folder) for file in files]
    builds = listed_builds | _typical_builds(stems)
    leading_path = relative_path(folder, base)
    leading_words = [] if leading_path == "." else [Word(leading_path, "/")]
    names = []
    for file, stem in zip(files, stems, strict=True):
        channels = [curve.name for curve in file.measurements]
        only_channel = normalise_name(channels[0]) if len(channels) == 1 else ""
        # In a pattern, {build} would override the builds that the file's rows give.
        *words, last_word = _split(stem, set() if file.has_build_column else builds, only_channel)
        names.append([*leading_words, *words, last_word._replace(separator=file.path.suffix)])
    return {file.path: name for file, name in zip(files, _without_contradictions(names), strict=True)}


def read_worksheet_names(texts: Sequence[str]) -> list[Name]:
    """Split the names of worksheets into words, and mark the runs and conditions."""
    return _without_contradictions([_split(text, builds=set(), channel="") for text in texts])


def _typical_builds(stems: list[str]) -> set[str]:
    """Return the keys of words such as B01. There are none if they are spelt in two ways: B1 might be Build1."""
    builds = {normalise_name(word) for stem in stems for word in _TYPICAL_BUILD.findall(stem)}
    spellings = {build.rstrip("0123456789") for build in builds}
    return builds if len(spellings) == 1 else set()


def _split(text: str, builds: set[str], channel: str) -> Name:
    """Split a name from left to right, always taking the longest phrase that has a meaning, or else one word."""
    pieces = [*_SEPARATOR.split(text), ""]  # Words and their separators alternate.
    name = []
    start = 0
    while start < len(pieces):
        # `pieces[start:end]` is a phrase, and `pieces[end]` the separator after it. The last try is the single word.
        for end in reversed(range(start + 1, min(start + 2 * _LONGEST_PHRASE, len(pieces)), 2)):
            word = _recognise("".join(pieces[start:end]), builds, channel)
            if word.field:
                break
        name.append(word._replace(separator=pieces[end]))
        start = end + 1
    return name


def _recognise(phrase: str, builds: set[str], channel: str) -> Word:
    """Return the phrase with its meaning, if it has one. `builds` and `channel` are keys.

    `channel` is that of the file's only channel. It is empty if the file has several.
    """
    if "/" in phrase or not normalise_name(phrase):
        return Word(phrase)
    if normalise_name(phrase) in builds:
        return Word(phrase, field="build", value=phrase)
    if normalise_name(phrase) == channel:
        return Word(phrase, field="channel", value=phrase)
    return _recognise_run_or_condition(phrase)


@lru_cache(maxsize=4096)  # The same few words are in every name.
def _recognise_run_or_condition(phrase: str) -> Word:
    run = _RUN.fullmatch(phrase)
    if run:
        return Word(phrase, field="run", value=run["number"])
    if _ROAD.fullmatch(phrase):
        return Word(phrase, field="road", value=phrase)
    quantity = _NUMBER_WITH_UNIT.fullmatch(phrase)
    if quantity:
        # The unit is parsed after a dummy number, which gives its standard spelling: "kmh" becomes "km/h".
        _, unit = parse_number_and_unit("1" + _SEPARATOR.sub("", quantity["unit"])) or (None, "")
        if unit in _CONDITION_BY_UNIT:
            return Word(phrase, field=_CONDITION_BY_UNIT[unit], value=quantity["number"], unit=unit)
    return Word(phrase)


def _without_contradictions(names: list[Name]) -> list[Name]:
    """Remove the meaning of a field that has two values in one name, or two units among the names."""
    units = defaultdict(set)
    for name in names:
        for word in name:
            units[word.field].add(word.unit)
    checked_names = []
    for name in names:
        values = defaultdict(set)
        for word in name:
            values[word.field].add(normalise_name(word.value))
        unclear_fields = {field for field in values if len(values[field]) > 1 or len(units[field]) > 1}
        checked_names.append([word.as_fixed_text() if word.field in unclear_fields else word for word in name])
    return checked_names


def common_pattern(names: Collection[Name]) -> Name | None:
    """Return the pattern of the names, or None if they differ in their number of words or in their separators."""
    separators = {tuple(word.separator.lower() for word in name) for name in names}
    if len(separators) != 1:
        return None
    return [_common_word(words) for words in zip(*names, strict=True)]


def _common_word(words: Sequence[Word]) -> Word:
    """Return the fixed text, the field or the blank that stands for the words at one position of all names."""
    first = words[0]
    is_constant = len({word.text.lower() for word in words}) == 1
    is_one_field = len({word.in_pattern.lower() for word in words}) == 1
    # A build stays a field even if it never changes, because the import needs the build of every run.
    if is_constant and not (is_one_field and first.field == "build"):
        return first.as_fixed_text()
    if is_one_field:
        return first
    return Word(BLANK, first.separator, field=BLANK, value=BLANK)


def pattern_text(pattern: Name) -> str:
    """Return a pattern as the manifest writes it."""
    return "".join(word.in_pattern + word.separator for word in pattern)


def with_stars(pattern: Name, fields: Collection[str]) -> Name:
    """Return the pattern with `*`, which stands for any text, in place of these fields."""
    return [Word("*", word.separator) if word.field in fields else word for word in pattern]


def value_of(name: Name, field: str) -> str:
    """Return the value that a name gives a field, or an empty string."""
    return next((word.value for word in name if word.field == field), "")


def has_field(pattern: Name, field: str) -> bool:
    """Return whether a name or a pattern has a word for a field."""
    return any(word.field == field for word in pattern)


def condition_labels(pattern: Name) -> list[str]:
    """Return the labels of a pattern's conditions, as the manifest's `conditions` lists them."""
    return list(dict.fromkeys(word.label for word in pattern if word.is_condition))


def varying_conditions(names: Collection[Name]) -> dict[str, str]:
    """Return the label of each condition that differs between the names, by its field."""
    labels = {word.field: word.label for name in names for word in name if word.is_condition}
    return {
        field: label
        for field, label in labels.items()
        if len({normalise_name(value_of(name, field)) for name in names}) > 1
    }


def unexplained_words(name: Name) -> list[str]:
    """Return the keys of the words that do not say what they are."""
    return [normalise_name(word.text) for word in name if not word.field]
