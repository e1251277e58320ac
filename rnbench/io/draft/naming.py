"""Reads builds, runs and channels out of the names of files.

A piece of a name is the build only on evidence, because a wrong guess would let a build leak into its own test.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from copy import copy
from pathlib import Path
from typing import TypeAlias

from rnbench.io.draft.fields import conditions_in, evident_label, likely_role
from rnbench.io.draft.recorded import Recorded, value_fault
from rnbench.io.draft.writing import relative
from rnbench.io.inspection import Survey
from rnbench.io.manifest import BLANK
from rnbench.io.records import Written, name_key, split_heading
from rnbench.utils.names import key

Contents: TypeAlias = frozenset[tuple[str, str]]  # the name and unit of each measurement in a file

BLANK_FIELD = f"{{{BLANK}}}"
_GAPS = "._-/ "
_RUN_WORD = re.compile(r"(?<![a-z])(run|r|rep|repeat|take|lauf)[ _-]?$", re.IGNORECASE)
# B1a could be a build of its own or a run of B1, so only a run or a word may follow the number.
_BUILD = re.compile(
    r"(?<![^\W\d_])(b|(build|proto|prototype)[ _-]?)\d{1,3}(?=$|[\W_]|(r|run)\d|[^\W\d_]{3})", re.IGNORECASE
)
_INITIAL = re.compile(r"[^\W\d_]|car|veh(icle)?|var(iant)?", re.IGNORECASE)
_PIECE = re.compile(r"\d+[.,]\d+(?=[ _-]?(?:bar|psi|km|kph|mph))|\d+|[^\W\d_]+|.", re.IGNORECASE)


def group_names(files: list[Survey], base: Path, builds: set[str]) -> list["Names"]:
    """The files in groups whose paths from `base` are made of the same kinds of pieces. `builds` are known keys."""
    groups = defaultdict(list)
    for file in files:
        groups[shape_of(file, base)].append(file)
    recurring = {contents for contents, count in Counter(map(_contents, files)).items() if count > 1}
    return [Names(group, base, builds, recurring) for group in groups.values()]


def shown_conditions(groups: list["Names"], base: Path) -> dict[Path, dict[str, str]]:
    """The conditions that each file's name shows, by their names, as far as they differ between files."""
    pieces: dict[Path, dict[str, str]] = defaultdict(dict)
    for names in groups:
        for position, (label, _) in names.recorded.items():
            name, unit = split_heading(label)
            for file, piece in zip(names.files, names.columns[position], strict=True):
                pieces[file.path][name] = f"{piece} {unit}".strip()
    words = {key(value): name for own in pieces.values() for name, value in own.items()}
    paths = [file.path for names in groups for file in names.files]
    shown = {path: pieces[path] | conditions_in(relative(path, base), words) for path in paths}
    for name in {name for own in shown.values() for name in own}:
        entries = [Written(own[name]) for own in shown.values() if name in own]
        if len(entries) <= len(shown) / 2 or value_fault(name, "condition", entries):
            shown = {path: {other: own[other] for other in own if other != name} for path, own in shown.items()}
    return shown


def shape_of(file: Survey, base: Path) -> tuple[str, str]:
    """The kinds of pieces that a file's path is made of, and its suffix."""
    pieces = _PIECE.findall(relative(file.path, base))
    kinds = ("0" if piece[0].isdigit() else "a" if piece[0].isalnum() else piece for piece in pieces)
    return "".join(kinds), file.path.suffix.lower()


def _contents(file: Survey) -> Contents:
    return frozenset((key(curve.name), curve.unit) for curve in file.curves if curve.is_measurement)


def without_channel(file: Survey, base: Path) -> str | None:
    """The path of a file that holds one channel and is named after it, without that name and the suffix."""
    names = [curve.name for curve in file.curves if curve.is_measurement]
    if len(names) != 1:
        return None
    spelling = r"[\W_]*".join(map(re.escape, re.findall(r"[^\W_]+", names[0])))
    stem = relative(file.path.with_suffix(""), base)
    rest, count = re.subn(rf"(?<![^\W_]){spelling}(?![^\W_])", "", stem, count=1, flags=re.IGNORECASE)
    return rest.strip(_GAPS) if count and spelling else None


def evident_build(name: str, builds: set[str]) -> tuple[int, int] | None:
    """Where a path holds one of the `builds`, which are keys, or failing that a word such as B01 or Proto3."""
    words = [piece.span() for piece in _PIECE.finditer(name.rpartition(".")[0]) if piece[0].isalnum()]
    found: list[tuple[int, int]] = []
    for index, (start, _) in enumerate(words):
        if not _is_run(name[:start]) and (not found or start >= found[-1][1]):
            # The longest counts, since B1 is also the start of B1a.
            ends = [end for _, end in words[index : index + 6] if key(name[start:end]) in builds]
            found += [(start, end) for end in ends[-1:]]
    found = found or [word.span() for word in _BUILD.finditer(name)]
    return found[-1] if len({key(name[start:end]) for start, end in found}) == 1 else None


def _varies(column: list[str]) -> bool:
    return len(set(map(key, column))) > 1


def _is_run(before: str) -> bool:
    return bool(_RUN_WORD.search(before))


class Names:
    """The names of one group of files, cut into the pieces that they share and the fields in which they differ.

    `columns[position][file]` is a piece, and `roles` gives "build", "run", "channel" or None for each field.
    `recorded` gives the label of each of those last that is a condition or a factor, and which of the two it is.
    """

    def __init__(self, files: list[Survey], base: Path, builds: set[str], recurring: set[Contents]) -> None:
        self.files = files
        names = [relative(file.path, base) for file in files]
        self.columns = [list(column) for column in zip(*map(_PIECE.findall, names), strict=True)]
        self.roles: dict[int, str | None] = {}
        build = self._join_build(names, builds) or self._join_initial()
        self._join_neighbours(build)
        for position, column in enumerate(self.columns):
            if column is build:
                self.roles[position] = "build"
            elif _varies(column):
                self.roles[position] = "run" if self._follows_run_word(position) else None
        for position, role in self.roles.items():
            if role is None and self._divides_channels(position, recurring):
                self.roles[position] = "channel"
                break
        self.recorded: dict[int, tuple[str, str]] = {}
        for position in (position for position, role in self.roles.items() if role is None):
            self._record(position, build)

    def _record(self, position: int, build: list[str] | None) -> None:
        first, values = [column[0] for column in self.columns], self.columns[position]
        before, after = "".join(first[:position]), "".join(first[position + 1 :])
        evident = evident_label(before, values, after)
        role = "condition" if evident else likely_role(before, values, after, build) if build else None
        label = evident or role or ""
        if role and not value_fault(label, "condition", list(map(Written, values))):
            names = [name_key(other) for other, _ in self.recorded.values()]
            if name_key(label) in names:
                name, unit = split_heading(label)
                label = f"{name} {len(names) + 1}" + (f" [{unit}]" if unit else "")
            self.recorded[position] = label, role

    def renamed(self, columns: Mapping[str, list[Written]]) -> "Names":
        """With each condition called what a run sheet calls it. One with other values there is left to the sheet."""
        names = copy(self)
        names.recorded = dict(self.recorded)
        for position, column in enumerate(self.columns):
            values = {Written(piece).value for piece in column}
            alike = [label for label, own in columns.items() if values <= {entry.value for entry in own}]
            if self.roles.get(position, "fixed") is None and alike:
                unit = split_heading(self.recorded.get(position, ("",))[0])[1]
                label = f"{alike[0]} [{unit}]" if unit and not split_heading(alike[0])[1] else alike[0]
                names.recorded[position] = label, "condition"
            elif position in self.recorded and name_key(self.recorded[position][0]) in map(name_key, columns):
                del names.recorded[position]
        return names

    def listing(self) -> Recorded:
        """Its conditions and factors, for the manifest."""
        found = Recorded()
        for label, role in self.recorded.values():
            found.add(label, role)
        return found

    def piece(self, role: str, file: int) -> str | None:
        """The text of one file in the field that has this role, if there is such a field."""
        return next((self.columns[at][file] for at, own in self.roles.items() if own == role), None)

    def run_of(self, file: int) -> str:
        """A name that the files of one run share, if each has only some of its channels, and no other file has."""
        pieces = [column[file] for at, column in enumerate(self.columns[:-2]) if self.roles.get(at) != "channel"]
        return "".join(pieces).strip(_GAPS)

    def has_one_curve_each(self) -> bool:
        """Whether each file holds one measurement, which its name can then name."""
        return all(len(_contents(file)) == 1 for file in self.files)

    def patterns(self, *, needs_build: bool) -> Iterator[str]:
        """Patterns for the files, with the most telling first. Fields that may be the build are blanks."""
        is_open = needs_build and "build" not in self.roles.values()
        last_run = max((at for at, role in self.roles.items() if role == "run"), default=None)
        for run in dict.fromkeys((last_run, None)):
            pieces = [column[0] for column in self.columns]
            for position, role in self.roles.items():
                if role == "build" and needs_build:
                    pieces[position] = "{build}"
                elif role == "channel" and self.has_one_curve_each():
                    pieces[position] = "{channel}"
                elif position in self.recorded:
                    pieces[position] = f"{{{split_heading(self.recorded[position][0])[0]}}}"
                elif position == run:
                    pieces[position] = "{run}"
                else:
                    pieces[position] = BLANK_FIELD if is_open and role is None else "*"
            yield "".join(pieces)

    def _join_build(self, names: list[str], builds: set[str]) -> list[str] | None:
        """If most names show their build, and in the same pieces, make one column of those and return it."""
        places = [
            tuple(len(_PIECE.findall(name[:end])) for end in span)
            for name in names
            if (span := evident_build(name, builds))
        ]
        return self._join(*places[0]) if len(places) > len(names) / 2 and len(set(places)) == 1 else None

    def _join_initial(self) -> list[str] | None:
        """If the names differ only in their run and in a number after an initial, as V1 does, that is the build."""
        varying = [at for at, column in enumerate(self.columns) if _varies(column)]
        others = [at for at in varying if not self._follows_run_word(at)]
        if len(others) != 1 or len(varying) != 2 or not others[0] or not self.columns[others[0]][0].isdigit():
            return None
        is_initial = _INITIAL.fullmatch(self.columns[others[0] - 1][0])
        return self._join(others[0] - 1, others[0] + 1) if is_initial else None

    def _join_neighbours(self, build: list[str] | None) -> None:
        """Make one column of pieces that vary side by side, as in A1 and B2, since no pattern could part them."""
        for position in reversed(range(1, len(self.columns))):
            pair = self.columns[position - 1 : position + 1]
            if all(column is not build and _varies(column) for column in pair):
                self._join(position - 1, position + 1)

    def _join(self, start: int, end: int) -> list[str]:
        self.columns[start:end] = [list(map("".join, zip(*self.columns[start:end], strict=True)))]
        return self.columns[start]

    def _follows_run_word(self, position: int) -> bool:
        before = "".join(column[0] for column in self.columns[:position])
        return _is_run(before) and self.columns[position][0].isdigit()

    def _divides_channels(self, position: int, recurring: set[Contents]) -> bool:
        """Whether files that differ only in this field hold different channels, which other runs have too."""
        held = defaultdict(list)
        for index, file in enumerate(self.files):
            others = tuple(key(column[index]) for at, column in enumerate(self.columns) if at != position)
            held[others].append(_contents(file))
        shared = [sets for sets in held.values() if len(sets) > 1]
        return bool(shared) and all(
            recurring.issuperset(sets) and sum(map(len, sets)) == len(frozenset().union(*sets)) for sets in shared
        )
