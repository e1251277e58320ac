"""Works out what a curve's numbers mean, from what its file and the manifest say.

A convention is anything that is needed to turn numbers into levels: the unit, RMS or peak scaling, the weighting, the
window's correction and so on. A `Fact` is one statement of a convention, with its origin. A wrong convention shifts
the levels without any visible symptom, so nothing is guessed: a contradiction or a missing convention is refused.

The result is a dict by the names of the conventions. Its keys are those of `CONVENTION_HINTS`, as far as they are
known, and:

- `decibel`: whether the numbers are in dB. This key is always present.
- `quantity`: what is measured, such as "pressure".
- `noise_bandwidth`: the window's equivalent noise bandwidth, in lines.
- `resolution`: the width of a line in Hz, according to the file's header.
- `factor_if_squared`: a factor that applies only if the numbers are squares.

The values of `unit` and `db_reference` are each a `LinearUnit`: a quantity, and a size in SI units.

The manifest is the YAML file that describes a test campaign. A line is one frequency of a spectrum. A `spectrum` is
"linear" (amplitudes), "power" (their squares), "psd" (power per Hz) or "asd" (the square root of that).

A curve is one signal, spectrum or column of a file. Its `facts` are what the file states, and `curve.declared.step` is
the step of its axis according to the file's header. A window is the taper that was applied to a signal before its
Fourier transform. It lowers the spectrum, which is then corrected so that either the amplitude of a sine or the energy
of broadband noise is right.
"""

import math
from typing import Any

from rnbench.data.unit_labels import REFERENCES, LinearUnit
from rnbench.io.curves import FULL_SCALE, Curve, Fact, quantity_of
from rnbench.io.manifest import declared_facts
from rnbench.utils.errors import InputError

# The conventions that a manifest may have to state, each with a hint for the user.
CONVENTION_HINTS = {
    "unit": "such as Pa, g, m/s2, N/mm or dB(A) re 20 uPa",
    "db_reference": "such as 20 uPa or 1e-6 m/s2",
    "calibration": "how much of the unit a full-scale sample stands for",
    "rate": "samples a second; or head the first column Frequency [Hz] or Time [s]",
    "spectrum": "linear, power, psd or asd",
    "scaling": "rms or peak",
    "weighting": "none, A, B or C",
    "window_correction": "amplitude or energy",
    "window": "hann, hamming, blackman, flattop or none",
    "line_width": "such as 0.5 Hz or 1/3 octave",
}
# The kind of spectrum that is the square of each kind of amplitude spectrum. In dB, the two have the same level.
SQUARED_SPECTRA = {"linear": "power", "asd": "psd"}

# The equivalent noise bandwidth in lines, N sum(w^2) / sum(w)^2 for a window w of N samples. It is the factor by
# which amplitude-corrected lines overstate the power of broadband noise.
_NOISE_BANDWIDTHS = {"none": 1.0, "hann": 1.5, "hamming": 1.3628, "blackman": 1.7268, "flattop": 3.7702}
# The relative difference up to which two numbers agree. Headers round bandwidths more coarsely than other numbers.
_TOLERANCE = 1e-4
_BANDWIDTH_TOLERANCE = 0.01


def resolve_conventions(curve: Curve, stated: dict[str, Any]) -> dict[str, Any]:
    """Combine the conventions in a curve's file with those that the manifest states.

    Args:
        curve: The curve, with the facts from its file.
        stated: The manifest's conventions for this curve, by name.

    Returns:
        All conventions that are known, by name. Some that are needed may be missing.

    Raises:
        InputError: If two sources contradict each other.
    """
    facts = _facts_in_force(curve, stated)
    is_in_db = any(fact.name == "decibel" and fact.value for fact in facts)
    # Numbers that have a reference and no unit can only be levels.
    if "db_reference" in stated and not any(fact.name in ("decibel", "unit") for fact in facts):
        is_in_db = True
    if not is_in_db:
        # A header may give a dB reference beside linear values. It then says nothing about them.
        facts = [fact for fact in facts if fact.name != "db_reference"]
    facts += _implied_facts(facts)

    # Every later statement of a convention must agree with the first, which is the manifest's if it has one.
    first_facts: dict[str, Fact] = {}
    for fact in facts:
        if is_in_db and fact.name == "spectrum":
            fact = fact._replace(value=SQUARED_SPECTRA.get(fact.value, fact.value))
        first_fact = first_facts.setdefault(fact.name, fact)
        _check_agreement(first_fact, fact)
    conventions = {name: fact.value for name, fact in first_facts.items()}
    conventions["decibel"] = is_in_db
    return conventions


def _facts_in_force(curve: Curve, stated: dict[str, Any]) -> list[Fact]:
    """Return the manifest's facts, followed by those of the file that `override: true` does not replace."""
    manifest_facts = declared_facts(stated)
    file_facts = curve.facts
    if curve.rate:
        file_facts = [*file_facts, Fact("rate", curve.rate, "its header")]
    overridden: set[str] = set()
    if stated.get("override"):
        overridden = {fact.name for fact in manifest_facts}
        # What the file derived from a replaced unit or window must go too, or it would contradict the replacement.
        if "unit" in stated:
            overridden |= {"unit", "quantity", "decibel", "db_reference"}
        if overridden & {"window", "window_correction"}:
            overridden.add("noise_bandwidth")
    return manifest_facts + [fact for fact in file_facts if fact.name not in overridden]


def _implied_facts(facts: list[Fact]) -> list[Fact]:
    """Return the quantity that each unit implies, and the noise bandwidth that each window implies."""
    implied = []
    for fact in facts:
        if fact.name in ("unit", "db_reference"):
            implied.append(Fact("quantity", fact.value.quantity, fact.origin))
    for fact in facts:
        if fact.name == "window":
            implied.append(Fact("noise_bandwidth", _NOISE_BANDWIDTHS[fact.value], fact.origin))
    return implied


def _check_agreement(first: Fact, second: Fact) -> None:
    tolerance = _BANDWIDTH_TOLERANCE if first.name == "noise_bandwidth" else _TOLERANCE
    if _are_equal(first.value, second.value, tolerance):
        return
    subject = {"decibel": "unit", "noise_bandwidth": "window's bandwidth"}.get(first.name, first.name)
    raise InputError(
        f"Its {subject} is {_describe(first)} according to {first.origin}, but {_describe(second)} according to "
        f"{second.origin}. Correct the manifest or, if the file is wrong, state it with `override: true`."
    )


def _are_equal(first: Any, second: Any, tolerance: float) -> bool:
    if isinstance(first, LinearUnit):
        return first.quantity == second.quantity and _are_equal(first.factor, second.factor, tolerance)
    if isinstance(first, float):
        return math.isclose(first, second, rel_tol=tolerance)
    return bool(first == second)


def _describe(fact: Fact) -> str:
    if isinstance(fact.value, LinearUnit):
        return f"{fact.value.factor:g} in SI units of {fact.value.quantity}"
    if fact.name == "decibel":
        return "in dB" if fact.value else "not in dB"
    return str(fact.value)


def curve_quantity(curve: Curve, stated: dict[str, Any]) -> str:
    """Return what a curve measures, such as "pressure", or an empty string. Contradictions are not checked."""
    file_quantity = curve.quantity
    if file_quantity and not stated.get("override"):
        return file_quantity
    return quantity_of([*declared_facts(stated), *curve.facts])


def missing_conventions(curve: Curve, known: dict[str, Any], *, is_part: bool = False) -> list[str]:
    """Return the names of the conventions that are needed to convert a curve, and are not among the `known` ones.

    The table of a part, such as a stiffness against frequency, is not a measured spectrum and needs only a unit.
    """
    needed = ["db_reference" if known["decibel"] else "unit"]
    if curve.unit == FULL_SCALE:
        # The numbers are fractions of the recorder's range, as in a WAV file.
        needed.append("calibration")
    if not is_part:
        if curve.kind == "spectrum":
            needed += _needed_for_spectrum(known)
        elif curve.kind in ("values", "time") and curve.x is None:
            # A column without an axis (the kind "values") is taken for a time signal.
            needed.append("rate")
    return [name for name in needed if name not in known]


def _needed_for_spectrum(conventions: dict[str, Any]) -> list[str]:
    """Return the names of the conventions that a measured spectrum needs, which depend on those already known."""
    needed = ["spectrum", "weighting"]
    # A density is always an RMS value with the window's bandwidth divided out.
    if conventions.get("spectrum") in ("psd", "asd"):
        return needed
    needed.append("scaling")
    # Octave bands hold the whole power of their band, and without a window there is nothing to correct.
    if "octave" in conventions.get("line_width", "") or conventions.get("window") == "none":
        return needed
    needed.append("window_correction")
    # Amplitude-corrected lines must be divided by the window's noise bandwidth. Energy-corrected lines need not be.
    if conventions.get("window_correction") != "energy" and "noise_bandwidth" not in conventions:
        needed.append("window")
    return needed


def require_conventions(curve: Curve, stated: dict[str, Any], *, is_part: bool = False) -> dict[str, Any]:
    """Return all the conventions that are needed to convert a curve to levels, by name.

    Args:
        curve: The curve, with the facts from its file.
        stated: The manifest's conventions for this curve, by name.
        is_part: Whether the curve is from the table of a part.

    Raises:
        InputError: If a convention is missing or contradicted, or if the quantity has no level.
    """
    conventions = resolve_conventions(curve, stated)
    missing_names = missing_conventions(curve, conventions, is_part=is_part)
    if missing_names:
        details = ""
        if "unit" in missing_names and curve.unit:
            details += f" (its unit reads {curve.unit!r})"
        if "rate" in missing_names and curve.declared.step:
            details += f" (its time step is rounded to {curve.declared.step:.6f} s)"
        wanted = "; ".join(f"`{name}` ({CONVENTION_HINTS[name]})" for name in missing_names)
        raise InputError(f"The file does not say enough{details}. State in the manifest: {wanted}.")
    quantity = conventions["quantity"]
    # `REFERENCES` has the dB reference of each quantity that can be given as a level.
    if quantity not in REFERENCES:
        raise InputError(f"It measures {quantity}, which has no level. Leave it out by listing `channels`.")
    return conventions
