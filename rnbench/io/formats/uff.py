"""Universal files: functions (sets 58 and 58b), with their units (164) and qualifiers (1858).

Each set is read by the counts in its header, so a padded, short or unterminated one cannot pass unnoticed.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.io import size_limits, truncation
from rnbench.io.curves import CROSS_SPECTRUM, SIMULATED, Curve, Fact, tell_apart
from rnbench.io.formats import uff_numbers
from rnbench.io.formats.uff_numbers import integer
from rnbench.utils.errors import InputError
from rnbench.utils.names import listed
from rnbench.utils.text import decode

_START = re.compile(rb"[\s\x00\x1a]*-1[ \t]*\r?\n *(\d{1,5})([bB]?)(?!\S)([^\n]*)\n")
# A row of data may start with -1, but never holds that alone in its first six columns.
_END = re.compile(rb"\n {0,4}-1[ \t]*\r?(?=\n|\Z)")
_PADDING = re.compile(rb"[\s\x00\x1a]*\Z")
_HEADER_LINES = 11
_HEADER = re.compile(rb"([^\n]*)\n" * _HEADER_LINES)
_POINT = re.compile(r"(.{0,11})(?=.{9}\d.{3}\d) *(-?\d+) +(-?[0-6])(?!\d)")
_WHOLE_NUMBER = re.compile(rb"[dDeE][-+]\d\d+\Z")

_FUNCTIONS = {1: "time", 2: "spectrum", 9: "spectrum", 12: "spectrum", 3: CROSS_SPECTRUM, 4: "FRF", 6: "coherence"}
_DIRECTIONS = ("X", "Y", "Z", "RX", "RY", "RZ")
# For each code, the quantity and its exponents of length and force.
_QUANTITIES = {
    8: ("displacement", 1, 0),
    9: ("force", 0, 1),
    11: ("velocity", 1, 0),
    12: ("acceleration", 1, 0),
    13: ("force", 0, 1),
    15: ("pressure", -2, 1),
    21: ("pressure", -2, 1),
}
# Record 2 of set 1858. Its zero means "none or unknown", which says nothing.
_QUALIFIERS: dict[str, dict[float, str]] = {
    "weighting": {1: "A", 2: "B", 3: "C", 4: "D"},
    "window": {1: "hann", 2: "hann", 3: "flattop"},
    "scaling": {1: "half-peak", 2: "peak", 3: "rms"},
    "spectrum": {1: "power", 2: "psd", 3: "energy density"},
}


class _Function(NamedTuple):
    """A set 58 whose numbers are read, and whose header is not yet text."""

    opening: re.Match[bytes]
    header: bytes
    x: Array | None  # None for an even axis
    y: Array
    first: float
    step: float
    system: tuple[float, float] | None  # the factors of length and force of the set 164 before it


def read_uff(path: Path, encoding: str | None = None) -> list[Curve]:
    """A curve for each function in the file. `encoding` is that of its names and units."""
    content = path.read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # An editor saved it so, and the sets are found by their bytes.
        content, encoding = decode(content, encoding).encode(), "utf-8"
    functions, qualifiers = _read_sets(content)
    # The headers are decoded together, because a single name is too short to show its encoding.
    lines = decode(b"".join(function.header for function in functions).replace(b"\0", b" "), encoding).split("\n")
    headers = [lines[start : start + _HEADER_LINES] for start in range(0, len(lines) - 1, _HEADER_LINES)]
    if len(headers) != len(functions):
        raise InputError(f"Its headers are not text in {encoding}. Correct `encoding`.")
    curves = []
    for function, header in zip(functions, headers, strict=True):
        with _in_set(function.opening):
            curves.append(_curve(function, header))
    # A set 1858 comes before its function, but some programs write it after.
    after = bool(qualifiers) and qualifiers[-1][0] == len(curves)
    if after and qualifiers[0][0] == 0:
        raise InputError("It is cut short: its last set 1858 has no function. Export it again.")
    for index, facts in qualifiers:
        curves[index - 1 if after else index].facts += facts
    _tell_apart(curves, [_text(header[1]) for header in headers])
    return curves


def _read_sets(content: bytes) -> tuple[list[_Function], list[tuple[int, list[Fact]]]]:
    """The functions, and the facts of each set 1858 with the number of functions before it."""
    position = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
    functions: list[_Function] = []
    sets, qualifiers, system = [], [], None
    while start := _START.match(content, position):
        sets.append(number := int(start[1]))
        size_limits.check(len(sets), 4 * size_limits.CURVES, "sets or more")
        with _in_set(start):
            if number == 58:
                function, position = _function(content, start, system)
                functions.append(function)
                continue
            body, position = _body(content, start.end())
            if number == 164:
                system = _unit_system(body)
            elif number == 1858:
                qualifiers.append((len(functions), _qualifiers(body)))
    if not sets:
        raise InputError("It is not a universal file, which would start with a line -1 and a set's number.")
    if not _PADDING.match(content, position):
        raise InputError(f"It is cut short or damaged after its set number {len(sets)}. Export it again.")
    if not functions:
        held = listed(list(map(str, dict.fromkeys(sets))))
        raise InputError(f"It holds no measurements (set 58), only sets {held}, such as geometry and units.")
    return functions, qualifiers


@contextmanager
def _in_set(opening: re.Match[bytes]) -> Iterator[None]:
    """Name the set and its line in any problem inside."""
    try:
        yield
    except ValueError as error:
        line = opening.string.count(b"\n", 0, opening.end())
        cause = error if isinstance(error, InputError) else f"It is damaged: {error}. Export the file again."
        raise InputError(f"Set {int(opening[1])} at line {line}: {cause}") from error


def _body(content: bytes, start: int) -> tuple[bytes, int]:
    """The text of a set from `start` on, and where the set ends."""
    end = _END.search(content, start - 1)
    return (content[start : end.start()], end.end()) if end else (content[start:], len(content))


def _unit_system(body: bytes) -> tuple[float, float]:
    """The factors of length and force in a set 164."""
    length, force = uff_numbers.parse(body.partition(b"\n")[2], 2)
    if not (1e-12 < length < 1e12 and 1e-12 < force < 1e12):
        raise ValueError(f"its factors are {length:g} and {force:g}")
    return length, force


def _qualifiers(body: bytes) -> list[Fact]:
    """The conventions that a set 1858 states."""
    first, _, rest = body.partition(b"\n")
    octave, codes = uff_numbers.parse(first, 2)[1], uff_numbers.parse(rest, len(_QUALIFIERS))
    said = {name: meanings.get(code) for (name, meanings), code in zip(_QUALIFIERS.items(), codes, strict=True)}
    said["line_width"] = f"1/{octave:g} octave" if octave > 0 else None
    return [Fact(name, value, "its set 1858") for name, value in said.items() if value]


def _function(content: bytes, start: re.Match[bytes], system: tuple[float, float] | None) -> tuple[_Function, int]:
    """The numbers of the set 58 that opens at `start`, and where the set ends."""
    header = _HEADER.match(content, start.end())
    if not header:
        raise InputError("It is cut short in its header. Export the file again.")
    form = header[7]
    precision, count, even = (integer(form[at : at + 10]) for at in (0, 10, 20))
    first, step = uff_numbers.parse(form[30:], 2)
    if precision not in (2, 4, 5, 6) or count < 1 or not np.isfinite([first, step]).all():
        raise ValueError(f"it declares {count} points of type {precision}, {step:g} apart")
    if even and step <= 0 and count > 1:
        raise ValueError(f"its points are {step:g} apart")
    size_limits.check(count, size_limits.POINTS, "points")
    if start[2]:
        x, y, end = uff_numbers.from_binary(content, header.end(), start[3], precision, count, bool(even))
    else:
        body, end = _body(content, header.end())
        if end == len(content) == header.end() + len(body) and not body[-1:].isspace():
            if not _WHOLE_NUMBER.search(body[-80:]):
                raise InputError("It is cut short in the middle of a number. Export the file again.")
            # Some programs write exponents of three digits.
            truncation.check_last_number(body[-1000:].decode("latin-1").split())
        x, y = uff_numbers.from_ascii(body, precision, count, bool(even))
    return _Function(start, header[0], x, y, first, step, system), end


def _text(field: str) -> str:
    text = field.strip()
    return "" if text.upper() == "NONE" else text


def _point(record: str) -> tuple[str, int, int]:
    """The name, node and direction of the point. Some programs pad a name to its width in bytes, not characters."""
    record = record.ljust(55)
    if found := _POINT.match(record, 30):
        return _text(found[1]), int(found[2]), int(found[3])
    return _text(record[30:41]), integer(record[41:51].strip() or "0"), integer(record[51:55].strip() or "0")


def _axis(record: str) -> tuple[int, str]:
    """The code of an axis's quantity, and its unit."""
    if record[:46].isascii():
        return integer(record[:10]), _text(record[46:])
    # A label that is padded in bytes is shorter in characters, so the unit starts after the gap that follows it.
    return integer(record[:10]), _text(record[26:].strip().partition("  ")[2])


def _curve(function: _Function, header: list[str]) -> Curve:
    """The curve of a set 58, given the text of its eleven header lines."""
    *ids, where, _, abscissa, ordinate, denominator, _ = header
    function_type, (x_code, x_label), (y_code, y_label) = integer(where[:5]), _axis(abscissa), _axis(ordinate)
    kind = _FUNCTIONS.get(function_type, f"function type {function_type}")
    x_unit = unit_labels.unit_of(x_label)
    along = x_unit.quantity if x_unit else x_label or {0: "", 17: "time", 18: "frequency"}.get(x_code, f"code {x_code}")
    if function_type == 0 and not _axis(denominator)[0]:
        kind = {"time": "time", "frequency": "spectrum"}.get(along, kind)
    elif kind == "spectrum" and x_code != 18 and along not in ("frequency", ""):
        kind = f"spectrum against {along}"

    scale, x, rate = x_unit.factor if x_unit else 1.0, None, None
    if function.x is not None:
        x = scale * function.x.astype(float)
    elif kind == "time" and function.step > 0:
        rate = 1 / function.step / scale
    else:
        x = scale * (function.first + function.step * np.arange(len(function.y)))

    name, *aliases = _names(_text(ids[0]), *_point(where))
    simulated = any(SIMULATED in line for line in ids)
    curve = Curve(name, kind, function.y, x, rate, y_label, aliases=tuple(aliases), simulated=simulated)
    curve.started, curve.points = f"{_text(ids[2])} {function.first:g}", (repr(_point(where)),)
    if kind == CROSS_SPECTRUM:
        # The reference stands 25 columns after the response, in the same layout.
        with suppress(ValueError):
            curve.points += (repr(_point(where[25:])),)
    if function_type == 9:
        curve.mark_as_density("its function type")
    if curve.is_measurement and y_code in _QUANTITIES:
        curve.facts += _unit_facts(y_label, y_code, function.system)
    return curve


def _unit_facts(label: str, code: int, system: tuple[float, float] | None) -> list[Fact]:
    """What a function's quantity code and the file's system of units say about its values."""
    quantity, length, force = _QUANTITIES[code]
    facts = [Fact("quantity", quantity, "its quantity code")]
    # Many programs write a set 164 for SI whatever they export, so against a label only another system counts.
    if system and (
        not label or (system != (1, 1) and unit_labels.unit_of(label) not in (None, unit_labels.unit_of("g")))
    ):
        facts.append(
            Fact("unit", unit_labels.LinearUnit(quantity, system[0] ** -length * system[1] ** -force), "its set 164")
        )
    return facts


def _names(title: str, entity: str, node: int, direction: int) -> list[str]:
    """The names of a function, with the best first and the one that has the node's number last."""
    if abs(direction) > len(_DIRECTIONS):
        raise ValueError(f"its direction is {direction}")
    way = f":{'+' if direction > 0 else '-'}{_DIRECTIONS[abs(direction) - 1]}" if direction else ""
    numbered = f"{entity} {node}{way}".strip()
    if not entity:
        return [title or numbered, numbered]
    # The field holds ten characters, and the title often has the whole name.
    cut = len(entity.encode()) >= 9 and title.startswith(entity)
    return [title if cut else entity + way, entity + way, entity, title or entity, numbered]


def _tell_apart(curves: list[Curve], subtitles: list[str]) -> None:
    """Name functions by their point if that tells them apart, or else by their quantity or second ID line too."""
    alike = set(map(id, tell_apart(curves)))
    for curve, subtitle in zip(curves, subtitles, strict=True):
        if id(curve) in alike:
            names = dict.fromkeys((curve.name, *curve.aliases))
            curve.aliases += tuple(f"{name} {word}" for word in (curve.quantity, subtitle) if word for name in names)
    if alike:
        tell_apart(curves)
