"""Each level in a limit's table, with where it lies, what it holds for and what its number means."""

import logging
import math
from dataclasses import dataclass, field, replace
from functools import reduce

from rnbench.data import Schema, unit_labels
from rnbench.data.covariates import is_blank
from rnbench.data.schema import OVERALL, ROAD_NOISE_BANDS
from rnbench.data.units import HIGHEST_LEVEL
from rnbench.errors import InputError
from rnbench.importers.ceilings import wording
from rnbench.importers.ceilings.layout import PLACES, LimitTable, layout_of
from rnbench.importers.ceilings.wording import Facts, Scope
from rnbench.importers.cells import Cell, Row, is_number, is_total, text, to_number
from rnbench.importers.problems import placed
from rnbench.importers.tables import RawTable
from rnbench.names import find, key, listed, printable

log = logging.getLogger(__name__)

_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type them
_FORMS = "Head one column `Frequency [Hz]` or `Band`, and another `Limit [dB]` or `Limit [dB(A)]`."


@dataclass(frozen=True)
class LimitCell:
    """One level, at a `frequency`, between `edges`, or for a band's `name`. It is NaN if its cell is blank."""

    row: int = 0
    level: float = math.nan
    scope: Scope = field(default_factory=Scope)
    facts: Facts = field(default_factory=dict)
    name: str = ""
    frequency: float | None = None
    edges: tuple[float, float] | None = None


def notice(message: str) -> None:
    """Tell the user how a limit was read."""
    log.warning(printable(message))


def read_entries(tables: list[RawTable], schema: Schema) -> list[LimitCell]:
    """The entries of all tables. Several worksheets must be named after the targets or conditions that they are for."""
    bands = [*dict.fromkeys([OVERALL, *ROAD_NOISE_BANDS, *(band.name for band in schema.all_bands)])]
    layouts = [layout for table in tables if (layout := layout_of(table, bands)) and layout.rows]
    if not layouts:
        raise InputError(f"No table of limits was found. {_FORMS}")
    scopes = [wording.scope_named(layout.table.sheet, schema) for layout in layouts]
    sheets = [layout.table.sheet for layout in layouts]
    if len(layouts) > 1 and None in scopes:
        raise InputError(f"The sheets {listed(sheets)} all hold limits. Keep one, or name each after its target.")
    if others := [table.sheet for table in tables if table.sheet not in sheets]:
        notice(f"No limits were found on the sheets {listed(others)}.")
    entries = []
    for layout, scope in zip(layouts, scopes, strict=True):
        with placed(f"Sheet {layout.table.sheet!r}" if len(tables) > 1 else ""):
            entries += _Reader(layout, schema, bands).entries(scope or Scope())
    return entries


class _Reader:
    def __init__(self, layout: LimitTable, schema: Schema, bands: list[str]) -> None:
        self.layout, self.schema, self.bands = layout, schema, bands
        self.mark = _decimal_mark(layout)
        self.roles: dict[str, int] = {}
        self.scopes: list[int] = []  # the columns of targets and conditions
        others = [column for column in range(len(layout.header)) if not self._assign(column)]
        if ("low" in self.roles) != ("high" in self.roles):
            raise InputError("It has a column for only one edge of its bands. Head them `Low [Hz]` and `High [Hz]`.")
        if not others:
            raise InputError(f"It has no column of levels. {_FORMS}")
        self.levels = {column: self._heading(layout.header[column], len(others) == 1) for column in others}
        # The unit and the conventions in the headings of the columns that say where a limit lies.
        places = {role: wording.named(layout.header[self.roles[role]]) for role in PLACES if role in self.roles}
        self.factors = {role: own.factor for role in places if (own := unit_labels.unit_of(places[role][1]))}
        self.facts = wording.agreed(*(facts for _, _, facts in places.values()))

    def _assign(self, column: int) -> bool:
        """Give a column its role, and say whether it has one other than that of levels."""
        heading = self.layout.header[column]
        cells = [own for _, cells in self.layout.rows if (own := text(cells[column]))]
        role, targets = wording.role_of(heading), [target.name for target in self.schema.targets]
        are_numbers = all(map(wording.level_in, cells)) and all(find(cell, targets) is None for cell in cells)
        if not cells or (not heading and cells == [str(n + (cells[0] != "0")) for n in range(len(cells))]):
            return True
        if wording.condition_of(heading, self.schema) is not None or (role == "target" and not are_numbers):
            self.scopes.append(column)
            return True
        if key(heading) == "name" and not are_numbers:
            role = "band"
        # "Target" and "Max" also head levels.
        roles = list(map(wording.role_of, self.layout.header))
        if role in (None, "target") or (key(heading) in ("max", "upper") and roles.count("high") > roles.count("low")):
            return not heading and not any(map(is_number, cells))
        if role != "remark" and self.roles.setdefault(role, column) != column:
            raise InputError(f"It has a second column like {heading!r}. Keep one, and put all rows under it.")
        return True

    def _heading(self, heading: str, is_alone: bool) -> LimitCell:
        """What the heading of a column of levels says of each of them."""
        with placed(f"Column {heading!r}"):
            name, unit, facts = wording.named(heading)
            if unit and not unit_labels.parse(unit) and wording.scope_named(unit, self.schema):
                name, unit = f"{name} {unit}", ""
            scope, band = wording.scope_named(name, self.schema), ""
            if not self.roles.keys() & PLACES:
                scope, band = Scope(), name if find(name, self.bands) is not None else wording.without_filler(name)
                if not band:
                    raise InputError(f"Its levels have no frequencies or bands. {_FORMS}")
            elif scope is None:
                is_floor = {"min", "minimum", "lower"} & set(key(name).split())
                if is_floor or not is_alone or len(self.schema.targets) > 1 or self.schema.conditions:
                    conditions = [self.schema.covariates[index].name for index in self.schema.conditions]
                    known = listed([*(target.name for target in self.schema.targets), *conditions], 20)
                    raise InputError(
                        f"It is none of the model's targets and conditions ({known}). "
                        "Head it with one of those, with `Limit` if it holds for all, or with `Comment` to ignore it."
                    )
                notice(f"The column {heading!r} is taken as the limit of {self.schema.target.name}.")
            return LimitCell(scope=scope or Scope(), facts=wording.agreed(facts, wording.unit_facts(unit)), name=band)

    def entries(self, scope: Scope) -> list[LimitCell]:
        """All levels, of a sheet that holds for `scope`."""
        layout, entries = self.layout, []
        if blocks := [name for name, value in layout.footnotes if self._noted_scope(name, value) != Scope()]:
            raise InputError(f"{blocks[0]!r} stands among its rows. Give targets and conditions a column each.")
        scope = reduce(Scope.within, (self._noted_scope(*note) for note in layout.notes), scope)
        noted = wording.agreed(*(wording.note_facts(*note) for note in [*layout.notes, *layout.footnotes]))
        for number, cells in layout.rows:
            with placed(f"Row {number}"):
                row = self._row(cells, scope)
                for column, heading in self.levels.items():
                    level, unit = self._level(cells[column])
                    place = self._place(heading.name) if heading.name else row
                    facts = noted | wording.agreed(self.facts, heading.facts, row.facts, place.facts, unit)
                    own = row.scope.within(heading.scope)
                    entries.append(LimitCell(number, level, own, facts, place.name, place.frequency, place.edges))
        if all(entry.scope == Scope() for entry in entries):
            for note in (" ".join(note).strip() for note in layout.notes):
                if wording.mentions_scope(note, self.schema):
                    notice(f"The limit holds for all targets and conditions, despite {note!r}. A column restricts it.")
        return entries

    def _noted_scope(self, name: str, value: str) -> Scope:
        """What a note such as `Speed: 80 km/h`, or a title such as `Driver`, holds for."""
        names_seat = wording.role_of(name) == "target" and key(name) != "target"
        if value and (names_seat or wording.condition_of(name, self.schema) is not None):
            return wording.scope_in(name, value, self.schema)
        return wording.scope_named(wording.named(f"{name} {value}".strip())[0], self.schema) or Scope()

    def _row(self, cells: list[Cell], scope: Scope) -> LimitCell:
        """What a row says of all its levels."""
        typed = {role: own for role, column in self.roles.items() if not is_blank(own := self._text(cells[column]))}
        for column in self.scopes:
            scope = scope.within(wording.scope_in(self.layout.header[column], text(cells[column]), self.schema))
        facts = [wording.unit_facts(typed["unit"])] if "unit" in typed else []
        if "weighting" in typed:
            facts.append(wording.note_facts("weighting", typed["weighting"]))
            if "weighting" not in facts[-1]:
                raise InputError(f"Its weighting is {typed['weighting']!r}. Write A, B, C or none.")
        if "resolution" in typed:
            facts.append(wording.note_facts("resolution", typed["resolution"]))
        role = next((role for role in ("frequency", "centre", "band") if role in typed), None)
        if "low" in typed or "high" in typed:
            place = self._place(typed.get("band", ""), "band")
            low, high = (self._frequency(typed.get(edge, ""), edge) for edge in ("low", "high"))
            place = replace(place, frequency=None, edges=(low, high))
        elif role:
            place = self._place(typed[role], role)
            if role == "frequency" and "band" in typed:
                facts.append(wording.phrases(typed["band"])[1])
                if find(wording.named(typed["band"])[0], self.bands) is not None:
                    raise InputError("It has both a band and a frequency. Leave one blank.")
        elif self.roles.keys() & PLACES:
            raise InputError("It has no frequency or band. Fill that in.")
        else:
            place = LimitCell()
        return replace(place, scope=scope, facts=wording.agreed(place.facts, *facts))

    def _text(self, cell: Cell) -> str:
        """A cell as text, in which a number has the table's decimal mark."""
        return text(cell).translate(_FULL_WIDTH) if isinstance(cell, str) else text(cell).replace(".", self.mark)

    def _frequency(self, typed: str, role: str) -> float:
        return wording.frequency(typed, self.mark, self.factors.get(role, 1.0))

    def _place(self, typed: str, role: str = "band") -> LimitCell:
        """From "63", "third octave 63 Hz", "30-45 Hz", "boom" or "overall dB(A)"."""
        if typed in self.bands and not typed.startswith(OVERALL):
            return LimitCell(name=typed)
        rest, facts = (typed, {}) if is_number(typed) else wording.phrases(typed)
        if wording.is_frequency(rest):
            centres = {} if role == "frequency" else {"centres": True}
            return LimitCell(frequency=self._frequency(rest, role), facts=facts | centres)
        if found := wording.range_in(rest):
            name, unit, _ = wording.named(found[0])
            edges = self._frequency(found[1], role), self._frequency(found[2], role)
            return LimitCell(name=name, edges=edges, facts=wording.agreed(facts, wording.unit_facts(unit)))
        name, unit, _ = wording.named(rest)
        is_overall = is_total(name) or key(name) in (OVERALL, "overall level", "oa", "oaspl") or (unit and not name)
        return LimitCell(name=OVERALL if is_overall else name, facts=wording.agreed(facts, wording.unit_facts(unit)))

    def _level(self, cell: Cell) -> tuple[float, Facts]:
        if is_blank(typed := self._text(cell)):
            return math.nan, {}
        found = wording.level_in(typed)
        if not found or not abs(level := to_number(found[0], self.mark)) < HIGHEST_LEVEL:
            raise InputError(f"{typed!r} is not a level in dB. Give a number, or leave it blank for no limit.")
        return level, wording.unit_facts(found[1]) if found[1] else {}


def _decimal_mark(layout: LimitTable) -> str:
    numbers: list[Row] = [
        (number, [found[0] for cell in cells if isinstance(cell, str) and (found := wording.level_in(text(cell)))])
        for number, cells in layout.rows
    ]
    try:
        return layout.table.decimal_mark(numbers)
    except InputError as error:  # its advice is about a manifest, which a limit does not have
        raise InputError(
            f"{str(error).partition(' State')[0]} Write 1000 for a thousand, and 62.5 for decimals."
        ) from error
