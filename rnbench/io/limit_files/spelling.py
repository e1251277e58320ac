"""The accepted spellings of headings and cells. Every parser returns what its text states, or refuses the text.

The table holds a limit curve: the highest allowed levels of a spectrum. The schema lists a model's bands, its targets
and its covariates. A band is a named frequency range, such as boom or rumble. A target is a response channel, usually
the microphone at one seat, so its column has the role "seat". A condition is a covariate that says how the car is
driven, such as its speed or the road.
"""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from rnbench.data import Schema, unit_labels
from rnbench.data.bands import OVERALL, ROAD_NOISE_BANDS
from rnbench.data.covariates import is_blank, parse_number_and_unit
from rnbench.data.units import HIGHEST_LEVEL, parse_unit
from rnbench.io.cells import NUMBER, to_number
from rnbench.io.records import split_heading
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import find_name, join_names, normalise_name

# The keys are fields of `LimitEntry`, or the index of a condition among the covariates. The value of a condition is
# its number or, for one such as the road, the index of its category. An example is
# {"level": 72.5, "weighting": "A", "target": 1, 0: 80.0}, in which the covariate 0 is the speed.
Statements = dict[str | int, Any]

NARROW_BAND = "narrow band"
THIRD_OCTAVE = "third octave"
OCTAVE = "octave"
# The role of a column says what its cells mean.
FREQUENCY_ROLES = ("frequency", NARROW_BAND, THIRD_OCTAVE, OCTAVE)
POSITION_ROLES = (*FREQUENCY_ROLES, "band", "low", "high")
SETTING_ROLES = ("resolution", "weighting", "unit", "seat", "condition")  # These may also be a row above the table.
# It captures a number, which may be written as in "1 000", and any unit after it.
NUMBER_AND_UNIT = re.compile(rf"(\d{{1,2}} \d{{3}}|{NUMBER}) ?([^\W\d].*)?")

_ROLES = {role: role for role in (*POSITION_ROLES, "resolution", "weighting", "unit", "seat")}
_ROLES |= {"hz": "frequency", "target": "seat"}
_ROLES |= dict.fromkeys(("comment", "comments", "note", "notes", "remark", "remarks"), "comment")
_HERTZ = {"hz": 1.0, "khz": 1000.0}
_WEIGHTINGS = {"a": "A", "b": "B", "c": "C", "z": "none", "none": "none"}
# Matches the edges of a band, such as "30-46 Hz".
_EDGES = re.compile(r"(\d[\d.,]*) ?(?:Hz)? ?[-\u2013] ?(\d[\d.,]*) ?Hz", re.IGNORECASE)
# A name followed by a unit in dB: in square brackets, in round brackets, or after a space or an underscore.
_DECIBEL_SUFFIXES = (r"(.*?) ?\[ ?(dB.*)\]", r"(.*?) ?\( ?(dB.*)\)", r"(|.*?[ _])(dB.*)")


@dataclass(frozen=True)
class Column:
    """What a heading says: the `role` of its cells, the `unit` of their numbers, and what holds for all of them."""

    role: str
    unit: str = ""
    condition: int = -1  # For the role "condition", its index among the covariates.
    statements: Statements = field(default_factory=dict)


def is_empty(text: str) -> bool:
    """Return whether a cell is blank or holds a placeholder such as "-". An Excel error such as #N/A is not blank."""
    return is_blank(text) and not text.startswith("#")


def combine(*sources: Statements) -> Statements:
    """Merge statements about one level, and refuse them if they contradict each other."""
    combined: Statements = {}
    for source in sources:
        for name, value in source.items():
            if combined.setdefault(name, value) != value:
                subject = "value of a condition" if isinstance(name, int) else name
                values = f" ({combined[name]} and {value})" if name == "weighting" else ""
                raise InputError(
                    f"More than one {subject} is stated for a level{values}. "
                    "State it once: in the row, in the heading, or above the table."
                )
    return combined


def split_decibel_unit(text: str) -> tuple[str, str]:
    """Split a text such as "Driver [dB(A)]" or "overall dB(A)" into its name and its unit, which may be empty."""
    for pattern in _DECIBEL_SUFFIXES:
        match = re.fullmatch(pattern, text, re.IGNORECASE)
        if match and unit_labels.parse(match[2]):
            return match[1].strip(" _"), match[2].strip()
    return text, ""


def parse_level_unit(label: str) -> Statements:
    """Parse the unit of a level, such as "dB(A)", "dB/Hz" or "dB re 1 g"."""
    if not label:
        return {}
    facts = unit_labels.parse(label)  # It has a key only for what the label states, and is empty for an unknown unit.
    # A label that names a linear unit, such as g, must also give the reference that 0 dB stands for.
    if not facts.get("decibel") or ("unit" in facts and "db_reference" not in facts):
        raise InputError(
            f"The unit {label!r} is not accepted. Write dB, dB(A), dB(B), dB(C), dB(Z), dB/Hz or dB re 1 g."
        )
    statements: Statements = {name: facts[name] for name in ("weighting", "scaling") if name in facts}
    if parse_unit(label).per_hertz:
        statements["density"] = True
    if parse_unit(label).reference:
        statements["reference"] = parse_unit(label)
    return statements


class Spelling:
    """Parses headings and cells, given the names in a model's schema and the decimal mark of a table."""

    def __init__(self, schema: Schema, decimal_mark: str = ".") -> None:
        self.schema = schema
        self.decimal_mark = decimal_mark
        self.targets = [target.name for target in schema.targets]
        self.conditions = {index: schema.covariates[index] for index in schema.conditions}
        model_bands = [band.name for band in schema.all_bands if not band.name.startswith(f"{OVERALL} dB")]
        self.bands = list({normalise_name(name): name for name in (OVERALL, *ROAD_NOISE_BANDS, *model_bands)}.values())

    def named_column(self, heading: str) -> Column | None:
        """Parse a heading that is a fixed word or the name of a condition. Return None for any other."""
        name, unit = split_heading(heading)
        for index, condition in self.conditions.items():
            if normalise_name(condition.name) in (normalise_name(heading), normalise_name(name)):
                # If only the whole heading is the condition's name, its last word is no unit.
                has_unit = normalise_name(condition.name) == normalise_name(name)
                return Column("condition", unit if has_unit else "", condition=index)
        role = _ROLES.get(normalise_name(name).replace("-", " "))
        # With a unit, as in `Target [dB]`, the heading stands above levels and not above names of seats.
        if role is None or (role == "seat" and unit):
            return None
        return Column(role, unit)

    def level_column(self, heading: str, has_band: bool) -> Column:
        """Parse the heading of a column of levels. It names a band if `has_band`, and otherwise a `scope`."""
        name, unit = (heading, "") if self.scope(heading) is not None else split_decibel_unit(heading)
        if has_band and self.is_band(heading):
            return Column("level", statements=self._band(heading))
        scope = None if has_band else self.scope(name)
        if scope is None:
            names = self.bands if has_band else ["Limit", *self.targets]
            conditions = [condition.name for condition in self.conditions.values()]
            raise InputError(
                f"The heading {heading!r} is not known. Head a column of levels with one of {join_names(names, 20)}, "
                f"followed by a unit such as [dB] or [dB(A)]. Other columns may be headed "
                f"{join_names(['Seat', *conditions, 'Unit', 'Weighting', 'Resolution'], 20)} "
                "or Comment, which is ignored."
            )
        return Column("level", statements=scope | parse_level_unit(unit))

    def scope(self, text: str) -> Statements | None:
        """Parse a heading such as "Limit", "Driver" or "Rear 80 km/h". Return None if it has any other word.

        The result is the heading's scope: the target and the conditions that it selects. It is empty for "Limit". The
        longest phrase that has exactly one meaning is taken first.
        """
        index = find_name(text, self.targets)
        if index is not None:
            return {"target": index}
        words = text.replace("_", " ").split()
        if not words:
            return {}
        for count in range(len(words), 0, -1):
            meanings = self._meanings(" ".join(words[:count]))
            if len(meanings) == 1:
                rest = self.scope(" ".join(words[count:]))
                return None if rest is None else combine(meanings[0], rest)
        return None

    def _meanings(self, phrase: str) -> list[Statements]:
        """List the targets and the values of conditions that a part of a heading can stand for."""
        target = find_name(phrase, self.targets)
        meanings: list[Statements] = [] if target is None else [{"target": target}]
        number_and_unit = parse_number_and_unit(phrase)
        for index, condition in self.conditions.items():
            category = find_name(phrase, condition.categories)
            if category is not None:
                meanings.append({index: float(category)})
            elif number_and_unit and condition.unit and number_and_unit[1] == condition.unit:
                meanings.append({index: number_and_unit[0]})
        # The word "Limit" has one meaning, which selects nothing.
        return [{}] if not meanings and normalise_name(phrase) == "limit" else meanings

    def is_band(self, text: str) -> bool:
        """Return whether a text is a band's name or edges, with or without a unit in dB."""
        names = (text, split_decibel_unit(text)[0])
        return any(find_name(name, self.bands) is not None or _EDGES.fullmatch(name) for name in names)

    def cell(self, column: Column, text: str) -> Statements:
        """Parse a cell of a column, or the value of a setting above the table."""
        if column.role == "seat":
            return self._target(text)
        if column.role == "condition":
            return self._condition(column, text)
        if column.role == "comment" or is_empty(text):
            return {}
        if column.role == "level":
            return self._level(text)
        if column.role == "band":
            return self._band(text)
        if column.role == "unit":
            # `has_unit` records that the unit stands in the level's own row, and not only in its heading.
            return parse_level_unit(text) | {"has_unit": True}
        if column.role == "weighting":
            letter = re.sub(r"^db ?\(?(\w)\)?$", r"\1", normalise_name(text))
            if letter not in _WEIGHTINGS:
                raise InputError(f"The weighting {text!r} is not known. Write A, B, C or Z (unweighted).")
            return {"weighting": _WEIGHTINGS[letter]}
        hertz = self._frequency(text, column.unit)
        if column.role in (NARROW_BAND, THIRD_OCTAVE, OCTAVE):
            return {"frequency": hertz, "kind": column.role}
        return {column.role: hertz}

    def _level(self, text: str) -> Statements:
        match = NUMBER_AND_UNIT.fullmatch(text)
        if not match or not abs(to_number(match[1], self.decimal_mark)) < HIGHEST_LEVEL:
            raise InputError(f"{text!r} is not a level in dB. Write a number such as 72.5, or leave the cell blank.")
        unit = self.cell(Column("unit"), match[2] or "")
        return unit | {"level": to_number(match[1], self.decimal_mark)}

    def _frequency(self, text: str, heading_unit: str = "") -> float:
        match = NUMBER_AND_UNIT.fullmatch(text)
        if not match or not 0 <= to_number(match[1], self.decimal_mark) < math.inf:
            raise InputError(f"{text!r} is not a frequency. Write a number of Hz, such as 31.5.")
        unit = match[2] or heading_unit or "Hz"
        if normalise_name(unit) not in _HERTZ:
            raise InputError(f"The frequency {match[1]} has the unit {unit!r}. Write Hz or kHz.")
        return to_number(match[1], self.decimal_mark) * _HERTZ[normalise_name(unit)]

    def _band(self, text: str) -> Statements:
        name, unit = (text, "") if find_name(text, self.bands) is not None else split_decibel_unit(text)
        edges = _EDGES.fullmatch(name)
        if edges:
            return parse_level_unit(unit) | {"low": self._frequency(edges[1]), "high": self._frequency(edges[2])}
        return parse_level_unit(unit) | {"band": name}

    def _target(self, text: str) -> Statements:
        index = find_name(text, self.targets)
        if index is not None:
            return {"target": index}
        if is_empty(text) or normalise_name(text) == "all":
            return {}
        raise InputError(
            f"{unknown_name_message('seat or target', text, [*self.targets, 'all'])} Head a column of levels `Limit`."
        )

    def _condition(self, column: Column, text: str) -> Statements:
        condition = self.conditions[column.condition]
        category = find_name(text, condition.categories)
        if category is not None:
            return {column.condition: float(category)}
        if is_empty(text) or normalise_name(text) == "all":
            return {}
        if condition.categories:
            raise InputError(unknown_name_message(condition.name, text, [*condition.categories, "all"]))
        number_and_unit = parse_number_and_unit(text)
        if number_and_unit is None or (
            condition.unit and (number_and_unit[1] or column.unit) not in ("", condition.unit)
        ):
            typed = f"{text} {column.unit}".strip()
            raise InputError(f"{condition.label} cannot be {typed!r}. Write one number in that unit, or `all`.")
        return {column.condition: number_and_unit[0]}
