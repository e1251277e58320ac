"""What is written down of each run beside its spectra: its conditions, factors, date and family."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rnbench.data.covariates import Role, amount, is_blank, parse_covariate, split_label
from rnbench.utils.errors import InputError
from rnbench.utils.names import key

DATE, FAMILY = "date", "family"
_LAST_WORD = re.compile(r"(.+?)(?:,? in | / |[ _,]+)([^ _]{2,}|%)")


class Written(NamedTuple):
    """One value as it was typed, with the unit of its column."""

    text: str
    unit: str = ""

    @property
    def value(self) -> float | str:
        """The form in which values are compared."""
        return found[0] if (found := amount(self.text)) else key(self.text)


Record = dict[str, Written]  # by `name_key`


def split_heading(typed: str) -> tuple[str, str]:
    """The name and the unit, if any, in "Speed [km/h]", "Speed in km/h" or "speed_kph"."""
    if (found := _LAST_WORD.fullmatch(typed)) and (one := amount(f"1 {found[2]}")) and one[1]:
        return found[1], one[1]
    return split_label(typed)


def name_key(label: str) -> str:
    """The form in which the names of conditions, factors, fields and columns are compared."""
    return key(split_heading(label)[0])


def joined(record: Record, other: Record) -> Record:
    """All that two records of one run say. They must not contradict each other."""
    both = dict(record)
    for name, entry in other.items():
        if name not in both or is_blank(both[name].text):
            both[name] = entry
        elif name != DATE and not is_blank(entry.text):
            if entry.value != both[name].value:
                raise InputError(f"Its {name} is given as both {both[name].text} and {entry.text}. Mend one.")
            both[name] = Written(both[name].text, both[name].unit or entry.unit)
    return both


def covariate_column(label: str, role: Role, entries: Iterable[Written]) -> tuple[str, list[str]]:
    """A condition's or factor's label and values as a dataset takes them. Those that it would refuse are refused."""
    (name, unit), entries = split_heading(label), list(entries)
    if len(units := {unit, *(entry.unit for entry in entries)} - {""}) > 1:
        raise InputError(f"The {role} {name!r} is given in {' and '.join(sorted(units))}. Use one unit.")
    label, texts = f"{name} [{units.pop()}]" if units else name, [entry.text for entry in entries]
    parse_covariate(label, role, texts)
    return label, texts


def entries_of(name: str, records: Sequence[Record]) -> list[Written]:
    """Each record's entry under this name. It is blank where there is none."""
    own = name_key(name)
    return [record.get(own, Written("")) for record in records]
