"""Converts the supplier's curves for one variant of a part to levels on the dataset's frequency grid.

A part is a component that differs between builds, such as a mount, and a variant is one version of it. Three kinds
of curve are converted:

- Stiffness or damping against frequency is interpolated.
- A single stiffness or damping value holds at all frequencies.
- A damper's force against velocity is reduced to an equivalent viscous damping coefficient.

Each becomes a channel whose level is 20 log10 of its value in SI units: N/m for stiffness, and N s/m for damping.
`rnbench.io.campaign.part_tables` finds the curves.

`part` is the part's entry in the manifest, the YAML file that describes the campaign. Its `stated` holds what the user
says about the numbers, such as their unit. Its `curves` names the columns to use, and its `velocity` is the amplitude
in m/s at which a damper is evaluated. A line is one frequency of the dataset. `PART_QUANTITIES` are stiffness and
damping.

A curve is one column of a supplier's table. It has its values `y`, and its axis `x` in Hz or m/s. `require_conventions`
finds its unit and quantity, from its file and from `part.stated`. Rebound is the stroke in which a damper extends, and
compression is the opposite one.
"""

import re

import numpy as np

from rnbench.data import Array, Channel
from rnbench.data.schema import PART_QUANTITIES
from rnbench.data.unit_labels import REFERENCES
from rnbench.io.campaign.conventions import require_conventions
from rnbench.io.campaign.curve_checks import check_finite, checked_axis
from rnbench.io.campaign.levels import si_magnitudes
from rnbench.io.curves import LEFT_OUT, Curve
from rnbench.io.manifest import PartEntry
from rnbench.io.problems import errors_located_at
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import join_names, normalise_name

# The end of the name of a channel that `variant_levels` makes from a damper's forces.
DAMPER_CHANNEL = re.compile(r"rate at (?P<velocity>\d[\d.e-]*) m/s$")
# The number of points of the midpoint rule over a quarter of a cycle. That is far finer than any damper's table.
_QUADRATURE_POINTS = 500
# Relative. A table that ends at the wanted velocity, but for the rounding of a unit conversion, is long enough.
_VELOCITY_TOLERANCE = 1e-9


def variant_levels(part: PartEntry, curves: list[Curve], freq: Array, notes: dict[str, None]) -> dict[Channel, Array]:
    """Convert the curves of one variant to levels.

    Args:
        part: The part's entry in the manifest.
        curves: The variant's curves, as their file holds them.
        freq: The centres of the dataset's lines in Hz, [lines].
        notes: An ordered set, to which remarks on what was assumed or left out are added.

    Returns:
        The levels in dB, [lines], of each of the part's channels.
    """
    selected = _select_curves(part, curves)
    selected_ids = {id(curve) for curve in selected}
    unused_names = [curve.name for curve in curves if id(curve) not in selected_ids]
    if unused_names:
        notes[f"Left out the columns {join_names(unused_names)}"] = None

    levels: dict[Channel, Array] = {}
    damping_coefficients = []
    for curve in selected:
        conventions = require_conventions(curve, part.stated, is_part=True)
        quantity = conventions["quantity"]
        name = normalise_name(curve.name) or quantity
        with errors_located_at(f"curve {curve.name!r}" if curve.name else ""), np.errstate(all="ignore"):
            check_finite(curve, curve.y)
            values = si_magnitudes(curve.y, conventions)
            if curve.kind == "force-velocity" and quantity == "force":
                damping_coefficients += _equivalent_viscous_damping(checked_axis(curve), values, part.velocity)
            elif curve.kind == "spectrum" and quantity in PART_QUANTITIES:
                # Any curve against frequency has the kind "spectrum".
                table_freq = checked_axis(curve)
                _add_channel(levels, part, name, quantity, _interpolate_log_log(table_freq, values, freq), freq)
                _note_extrapolation(table_freq, freq, notes)
            elif len(values) == 1 and quantity in PART_QUANTITIES:
                _add_channel(levels, part, name, quantity, values, freq)
            else:
                raise InputError(
                    "It is neither stiffness or damping against frequency, nor force against velocity. "
                    "Head the first column Frequency [Hz] or Velocity [m/s], and check the unit."
                )

    if damping_coefficients:
        # Rebound and compression each take half of a cycle, so their mean absorbs the energy of the whole cycle. If
        # there are several curves of force, all are averaged into this one channel.
        mean_coefficient = sum(damping_coefficients) / len(damping_coefficients)
        _add_channel(levels, part, f"rate at {part.velocity:g} m/s", "damping", mean_coefficient, freq)
        notes[f"Converted to an equivalent viscous damping coefficient at {part.velocity:g} m/s"] = None
        if len(damping_coefficients) == 1:
            notes["Assumed equal forces in rebound and compression, because the table has only one direction"] = None
    return levels


def _select_curves(part: PartEntry, curves: list[Curve]) -> list[Curve]:
    """Return the curves that the manifest names or, by default, those of stiffness, damping or force.

    The default leaves out loss angles and the like, unless no curve has a unit that identifies it.
    """
    if not part.curves:
        # If the reader has left out every column, they are passed on, so that the conversion reports an error.
        usable = [curve for curve in curves if curve.kind != LEFT_OUT] or curves
        return [curve for curve in usable if curve.quantity in (*PART_QUANTITIES, "force")] or usable
    for name in part.curves:
        if not any(normalise_name(name) in curve.keys for curve in curves):
            raise InputError(unknown_name_message("curve", name, [curve.name for curve in curves]))
    wanted_keys = {normalise_name(name) for name in part.curves}
    return [curve for curve in curves if curve.keys & wanted_keys]


def _add_channel(
    levels: dict[Channel, Array], part: PartEntry, name: str, quantity: str, values: Array | float, freq: Array
) -> None:
    """Add a channel of a part to `levels`. Its `values` are in SI units: one for each line, or one for all lines."""
    _, level_unit = REFERENCES[quantity]
    channel = Channel(f"{part.name} {name}", quantity, level_unit, part.name)
    if channel in levels:
        raise InputError(f"It has two curves named {name!r}. Rename one, or choose a `sheet`.")
    if not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"Its {name} is zero or too large. Correct it.")
    levels[channel] = 20 * np.log10(values) * np.ones_like(freq)


def _interpolate_log_log(table_freq: Array, values: Array, freq: Array) -> Array:
    """Interpolate a table linearly in log frequency and log value. Beyond the table, its end value holds.

    Args:
        table_freq: The table's increasing frequencies in Hz, [points]. A static value, at 0 Hz, is not used.
        values: The table's values, [points].
        freq: The frequencies wanted in Hz, [lines].
    """
    if table_freq[-1] <= 0:
        raise InputError("It has no frequency above 0 Hz.")
    is_dynamic = table_freq > 0
    log_values = np.interp(np.log(freq), np.log(table_freq[is_dynamic]), np.log(values[is_dynamic]))
    return np.asarray(np.exp(log_values))


def _note_extrapolation(table_freq: Array, freq: Array, notes: dict[str, None]) -> None:
    lowest = table_freq[table_freq > 0][0]
    highest = table_freq[-1]
    ranges = []
    if lowest > freq[0]:
        ranges.append(f"below {lowest:g} Hz")
    if highest < freq[-1]:
        ranges.append(f"above {highest:g} Hz")
    if ranges:
        notes[f"Extrapolated {' and '.join(ranges)} by holding the end of the table"] = None


def _equivalent_viscous_damping(velocities: Array, forces: Array, amplitude: float) -> list[float]:
    """Compute a damper's equivalent viscous damping coefficients, by equating the energy absorbed in a cycle.

    For the velocity v = V sin(t), a linear damper absorbs as much energy as one with the force F(v) if

        c = (2 / V) mean(F(V sin t) sin t), over 0 < t < pi / 2.

    F is interpolated linearly in the table, and is zero at rest.

    Args:
        velocities: The table's velocities in m/s, [points]. Their sign tells rebound from compression.
        forces: The magnitudes of its forces in N, [points].
        amplitude: The velocity amplitude V in m/s.

    Returns:
        The coefficient c in N s/m, for each of the two directions that the table covers.
    """
    phases = (np.arange(_QUADRATURE_POINTS) + 0.5) * np.pi / (2 * _QUADRATURE_POINTS)
    sines = np.sin(phases)
    coefficients = []
    for in_direction in (velocities > 0, velocities < 0):
        if not in_direction.any():
            continue
        speeds = np.abs(velocities[in_direction])
        order = np.argsort(speeds)
        table_speeds = np.r_[0, speeds[order]]
        table_forces = np.r_[0, forces[in_direction][order]]
        if table_speeds[-1] < amplitude * (1 - _VELOCITY_TOLERANCE):
            raise InputError(
                f"It ends at {table_speeds[-1]:g} m/s, but the damper is evaluated at {amplitude:g} m/s. "
                "Extend the table, or import the campaign with a lower `velocity`."
            )
        cycle_forces = np.interp(amplitude * sines, table_speeds, table_forces)
        coefficients.append(2 * float(np.mean(cycle_forces * sines)) / amplitude)
    return coefficients
