"""The general reader of tables: a column for each curve (wide), a row for each, X/Y pairs, or a row for each point."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.io import size_limits
from rnbench.io.cells import Cell, Row, is_comment, is_number, is_total, numeric_rows, text, text_at
from rnbench.io.curves import KINDS, SIMULATED, Curve, left_out
from rnbench.io.formats import headings, properties
from rnbench.io.formats.columns import arrange, is_index, points_of
from rnbench.io.formats.headings import Heading
from rnbench.io.tables import RawTable, check_header_alignment
from rnbench.utils.errors import InputError
from rnbench.utils.names import key


def table_curves(table: RawTable, mark: str | None = None) -> list[Curve]:
    """The curves of a table, which are none if it holds no block of numbers. `mark` is its decimal mark, if known."""
    table = _turned(table) or table
    if (start := _first_data_row(table.head)) is None:
        return []
    header = [(number, _uncommented(cells)) for number, cells in table.head[:start]]
    body = [cells for _, cells in table.head[start:]]
    width = max(len(cells) for _, cells in table.head[max(0, start - 1) : start + 20])
    size_limits.check(width, 2 * size_limits.CURVES, "columns")
    filled = [any(text_at(cells, column) for cells in body[:20]) for column in range(width)]
    for header_row in table.head[max(0, start - 2) : start]:
        check_header_alignment(header_row, table.head[start:])
    columns = headings.read_headings(header, filled)
    roles = {
        index: role
        for index, column in enumerate(columns)
        if filled[index] and (role := _label_role(column, index, body))
    }
    mark = mark or table.decimal_mark(islice(table.rows(), start, None))
    numbers, values, groups = _read_body(islice(table.rows(), start, None), width, mark, list(roles))
    _check_columns_are_named(columns, values, numbers, header)
    numeric = {index: column for index, column in enumerate(columns) if index not in roles}
    if len(groups) > 1:
        # An index that runs through the whole table skips numbers within each curve.
        numeric = {i: each for i, each in numeric.items() if each.axis or not is_index(each, values[:, i], False)}

    curves = []
    for names, members in groups.items():
        if len(members) == 1 and any(map(is_total, names)):
            continue
        labels = dict(zip(roles.values(), names, strict=True))
        chosen = np.asarray(members) if roles else slice(None)
        if "" in map(labels.get, ("channel", "build", "run", "variant")):
            raise InputError(f"Row {numbers[chosen][0]} lacks a name. Fill in each row's {', '.join(roles.values())}.")
        curves += _curves(numeric, values[chosen], numbers[chosen], labels, len(numbers))
        size_limits.check(len(curves), size_limits.CURVES, "curves or more")
    simulated = any(SIMULATED in cell for _, cells in header for cell in cells)
    for curve in curves:
        curve.simulated = simulated
    return curves


def _label_role(column: Heading, index: int, first_rows: list[list[Cell]]) -> str | None:
    """What a column tells about each row, unless it holds numbers of its own under a heading such as "Signal"."""
    role = None if column.axis else headings.label(column.typed)
    if role in ("channel", "direction"):
        numbers = set(filter(is_number, {text_at(cells, index) for cells in first_rows}))
        are_whole = all(number.isdigit() for number in numbers)
        if len(numbers) > max(1.0, (0.9 if are_whole else 0.5) * len(first_rows)):
            return None
    return role


def _uncommented(cells: list[Cell]) -> list[str]:
    return [text(cells[0]).lstrip("#%* "), *map(text, cells[1:])]


def _starts_with_number(cells: list[Cell]) -> bool:
    return is_number(next(cell for cell in cells if text(cell)))


def _first_data_row(head: list[Row]) -> int | None:
    """The position in `head` of the first row of data."""
    rows = [cells for _, cells in head]
    for index, (cells, below) in enumerate(pairwise(rows)):
        # Under the heading of the axis, even a row that starts with a name or a faulty cell is data.
        names = _uncommented(cells)
        axes = [column for column, name in enumerate(names[: len(below)]) if _is_axis(name)]
        if set(map(headings.label, names)) - {None, "unit"}:
            is_data = any(is_number(below[column]) for column in axes)
        else:
            is_data = axes[:1] == [0] and len(below) > 1 and all(map(is_number, below[1:])) and not is_comment(below)
        if is_data:
            return index + 1
        following = (row for row in rows[index + 1 :] if not is_comment(row))
        if _starts_with_number(cells) and _starts_with_number(next(following, below)):
            return index
    # Or the first column holds text, such as the time of day.
    for index, cells in enumerate(rows[1:-1], 1):
        above = _uncommented(rows[index - 1])
        if any(map(is_number, cells)) and any(map(_is_axis, above)) and len(above) >= len(cells) > 2:
            return index
    return None


def _is_axis(name: str) -> bool:
    unit = unit_labels.unit_of(headings.split_unit(name)[1])
    return bool(headings.axis(name) or (unit and unit.quantity == "velocity"))


def _turned(table: RawTable) -> RawTable | None:
    """The table with a row for each point, if it has its frequencies across the top."""
    head = table.head
    for index, (_, cells) in enumerate(head[:-1]):
        lead = next((i for i, cell in enumerate(cells) if is_number(cell)), 0)
        names = _uncommented(cells[:lead]) if lead else []
        named = [i for i, name in enumerate(names) if headings.label(name) == "channel" or headings.axis(name)]
        across = [cell for cell in cells[lead:] if text(cell)] if named else []
        if len(across) < 4 or not all(map(is_number, across)):
            continue
        below = [row for _, row in head[index + 1 :] if len(row) > lead and is_number(row[lead])]
        if below and not any(is_number(row[named[0]]) for row in below):
            break
    else:
        return None
    axis = names[named[0]] if headings.axis(names[named[0]]) else "Hz"
    names[named[0]] = "channel"

    def long_rows() -> Iterator[Row]:
        yield from head[:index]
        yield head[index][0], [*names, axis, "value"]
        for line, row in islice(table.rows(), index + 1, None):
            for x, y in zip(across, row[lead:], strict=False):
                yield line, [*row[:lead], x, y]

    return replace(table, rows=long_rows)


def _read_body(
    rows: Iterator[Row], width: int, mark: str, label_columns: list[int]
) -> tuple[Array, Array, dict[tuple[str, ...], "array[int]"]]:
    """Each row's number in the file, [rows]; its values, [rows, width]; and the rows of each set of labels."""
    numbers, values = array("q"), array("d")
    groups: dict[tuple[str, ...], array[int]] = defaultdict(lambda: array("q"))
    spellings: dict[tuple[str, ...], tuple[str, ...]] = {}
    for number, cells, row in numeric_rows(rows, width, mark):
        if label_columns:
            names = tuple(text_at(cells, index) for index in label_columns)
            groups[spellings.setdefault(tuple(map(key, names)), names)].append(len(numbers))
            size_limits.check(len(groups), size_limits.CURVES, "curves or more")
        elif row[0] == math.inf and is_total(text(cells[0])):
            continue
        numbers.append(number)
        values.extend(row)
    return np.asarray(numbers), np.asarray(values).reshape(-1, width), groups or {(): array("q")}


def _check_columns_are_named(
    columns: list[Heading], values: Array, row_numbers: Array, header: list[tuple[int, list[str]]]
) -> None:
    """Refuse numbers beyond the last heading. Decimal commas in a comma-separated file would shift every column."""
    last = max((index for index, column in enumerate(columns) if column.name or column.axis), default=None)
    if last is None:
        return
    long_rows = row_numbers[np.isfinite(values[:, last + 1 :]).any(axis=1)]
    if len(long_rows):
        raise InputError(
            f"Row {long_rows[0]} has more columns of numbers than row {header[-1][0]} has names. Remove any stray "
            "separator, name each column, and separate columns with semicolons if the numbers have decimal commas."
        )


def _curves(
    numeric: dict[int, Heading], values: Array, numbers: Array, labels: dict[str, str], total_rows: int
) -> list[Curve]:
    """The curves in those of a table's `total_rows` that share their `labels`."""
    filled = {i: column for i, column in numeric.items() if np.isfinite(values[:, i]).any() or column.axis}
    roles = arrange(filled, values)
    if roles.curves:
        roles.left_out |= {i: "no plain numbers" for i, column in numeric.items() if column.name and i not in filled}
    channel, channel_unit = headings.split_unit(labels.get("channel", ""))
    prefix = [word for word in (channel or channel_unit, labels.get("direction")) if word]
    names = {index: column.name or f"column {index + 1}" for index, column in numeric.items()}
    curves = []
    for index, axis in roles.curves.items():
        column, unit = numeric[index], None if axis is None else roles.axes[axis]
        kind, factor = (KINDS[unit.quantity], unit.factor) if unit else ("values", 1.0)
        x, y, rows = points_of(None if axis is None else values[:, axis] * factor, values[:, index], numbers, kind)
        if not len(y):
            roles.left_out[index] = "its axis holds no plain numbers: units belong in the header, not in the cells"
            continue
        declared, facts = properties.take_axis(column.facts, factor)
        if labels and declared.size == total_rows:
            # The header counts the rows of all curves together.
            declared = replace(declared, size=None)
        curves.append(
            Curve(
                " ".join(prefix if prefix and len(roles.curves) == 1 else [*prefix, names[index]]),
                kind,
                y,
                x,
                rate=next((fact.value for fact in facts if fact.name == "rate"), None),
                unit=labels.get("unit") or column.unit or (channel_unit if channel else ""),
                facts=[fact for fact in facts if fact.name != "rate"],
                aliases=(labels.get("channel") or column.typed or names[index],),
                rows=rows,
                declared=declared,
            )
        )
    curves += [left_out(names[index], reason, values[:, index]) for index, reason in sorted(roles.left_out.items())]
    for curve in curves:
        curve.labels = {role: labels[role] for role in ("build", "run", "variant") if role in labels}
    return curves
