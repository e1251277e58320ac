"""The record of a run: the conditions, design factors, date and family that are written down beside its spectra.

A condition says how a run was driven, such as its speed. A design factor is a property of a build, such as its tyre
brand. A family names related builds, such as those of one donor car. The values come from file names, run sheets and
build sheets, and stay text until the import has merged all of these.

A build is one prototype vehicle, and a run is one measurement of it. A sheet is a table with a row for each of either.
The manifest is the YAML file that describes an import. Names are compared by `normalise_name`, which ignores case and
spacing. A value `is_blank` if it is empty, or stands for an unknown one as "n/a" does.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rnbench.data.covariates import Role, is_blank, parse_covariate, parse_number_and_unit, split_label
from rnbench.utils.errors import InputError
from rnbench.utils.names import normalise_name

# The two entries of a record that the manifest need not list.
DATE = "date"
FAMILY = "family"
# A heading whose last word may be a unit without brackets.
_NAME_AND_LAST_WORD = re.compile(r"(.+?)(?:,? in | / |[ _,]+)([^ _]{2,}|%)")


class RecordEntry(NamedTuple):
    """One value of a record.

    Attributes:
        text: The value as it was typed, such as "50 kph" or "rough".
        unit: The unit in the heading of its column, if there is one.
    """

    text: str
    unit: str = ""

    @property
    def value(self) -> float | str:
        """The form in which values are compared: the number if it is one, or else the `normalise_name` of the text."""
        number_and_unit = parse_number_and_unit(self.text)
        return number_and_unit[0] if number_and_unit else normalise_name(self.text)


Record = dict[str, RecordEntry]  # by `name_key`


def split_heading(heading: str) -> tuple[str, str]:
    """Return the name and the unit (which may be empty) in "Speed [km/h]", "Speed in km/h" or "speed_kph"."""
    match = _NAME_AND_LAST_WORD.fullmatch(heading)
    if match:
        name, last_word = match.groups()
        # The last word is a unit if it parses as one after a number.
        _, unit = parse_number_and_unit(f"1 {last_word}") or (None, "")
        if unit:
            return name, unit
    return split_label(heading)


def name_key(label: str) -> str:
    """Return a label without its unit, in the form in which the names of conditions and columns are compared."""
    return normalise_name(split_heading(label)[0])


def merge_records(record: Record, other: Record) -> Record:
    """Merge two records of one run. Different values are refused, except that the first record's date wins."""
    merged = dict(record)
    for name, entry in other.items():
        earlier = merged.get(name)
        if earlier is None or is_blank(earlier.text):
            merged[name] = entry
        elif name != DATE and not is_blank(entry.text):
            if entry.value != earlier.value:
                raise InputError(f"Its {name} is given as both {earlier.text} and {entry.text}. Correct one.")
            merged[name] = RecordEntry(earlier.text, earlier.unit or entry.unit)
    return merged


def covariate_column(label: str, role: Role, entries: Iterable[RecordEntry]) -> tuple[str, list[str]]:
    """Check the values of a condition or a design factor, and return them as `Dataset` takes them.

    Args:
        label: Its name in the manifest, perhaps with a unit.
        role: "condition" or "factor".
        entries: Its value in each run.

    Returns:
        The label, with the unit that the manifest or the sheets give, and the text of each value.

    Raises:
        InputError: There are several units, or a dataset would refuse the values.
    """
    name, label_unit = split_heading(label)
    entries = list(entries)
    units = {label_unit, *(entry.unit for entry in entries)} - {""}
    if len(units) > 1:
        raise InputError(f"The {role} {name!r} is given in {' and '.join(sorted(units))}. Use one unit.")
    full_label = f"{name} [{units.pop()}]" if units else name
    texts = [entry.text for entry in entries]
    parse_covariate(full_label, role, texts)  # Called only for its checks.
    return full_label, texts


def entries_of(name: str, records: Sequence[Record]) -> list[RecordEntry]:
    """Return each record's entry under a name, or a blank entry where it has none."""
    record_key = name_key(name)
    return [record.get(record_key, RecordEntry("")) for record in records]
