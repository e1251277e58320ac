"""Settles what a curve's numbers mean, from what its file and the manifest say. Nothing is guessed."""

import math
from typing import Any

from rnbench.data.unit_labels import REFERENCES, LinearUnit
from rnbench.io.campaign.levels import NOISE_BANDWIDTHS
from rnbench.io.curves import FULL_SCALE, Curve, Fact, quantity_of
from rnbench.io.manifest import declared_facts
from rnbench.utils.errors import InputError

CHOICES = {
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
# An amplitude and its square have the same level.
_SAME_LEVEL = {"linear": "power", "asd": "psd"}


def settle(curve: Curve, stated: dict[str, Any]) -> dict[str, Any]:
    """All that is known of a curve, by name, given what the manifest has `stated`. Contradictions are refused."""
    declared, own = declared_facts(stated), curve.facts
    if curve.rate:
        own = [*own, Fact("rate", curve.rate, "its header")]
    overridden = {fact.name for fact in declared} if stated.get("override") else set()
    if "unit" in stated and stated.get("override"):
        overridden |= {"unit", "quantity", "decibel", "db_reference"}
    if overridden & {"window", "window_correction"}:
        overridden.add("noise_bandwidth")
    facts = [*declared, *(fact for fact in own if fact.name not in overridden)]
    in_db = any(fact[:2] == ("decibel", True) for fact in facts)
    if "db_reference" in stated and not any(fact.name in ("decibel", "unit") for fact in facts):
        in_db = True
    if not in_db:
        facts = [fact for fact in facts if fact.name != "db_reference"]
    facts += [Fact("quantity", f.value.quantity, f.origin) for f in facts if f.name in ("unit", "db_reference")]
    facts += [Fact("noise_bandwidth", NOISE_BANDWIDTHS[f.value], f.origin) for f in facts if f.name == "window"]

    known: dict[str, Fact] = {}
    for fact in facts:
        if in_db and fact.name == "spectrum":
            fact = fact._replace(value=_SAME_LEVEL.get(fact.value, fact.value))
        first = known.setdefault(fact.name, fact)
        if not _agree(first.value, fact.value, 0.01 if fact.name == "noise_bandwidth" else 1e-4):
            name = "unit" if fact.name == "decibel" else fact.name.replace("noise_bandwidth", "window's bandwidth")
            raise InputError(
                f"Its {name} is {_shown(first)} according to {first.origin}, but {_shown(fact)} according to "
                f"{fact.origin}. Correct the manifest or, if the file is wrong, state it with `override: true`."
            )
    return {name: fact.value for name, fact in known.items()} | {"decibel": in_db}


def quantity(curve: Curve, stated: dict[str, Any]) -> str:
    """What a curve measures, as far as that can be told without settling it, or an empty string."""
    if not stated.get("override") and (own := curve.quantity):
        return own
    return quantity_of([*declared_facts(stated), *curve.facts])


def _agree(one: Any, other: Any, tolerance: float) -> bool:
    if isinstance(one, LinearUnit):
        return one.quantity == other.quantity and _agree(one.factor, other.factor, tolerance)
    return math.isclose(one, other, rel_tol=tolerance) if isinstance(one, float) else bool(one == other)


def _shown(fact: Fact) -> str:
    if isinstance(fact.value, LinearUnit):
        return f"{fact.value.factor:g} in SI units of {fact.value.quantity}"
    return ("in dB" if fact.value else "not in dB") if fact.name == "decibel" else str(fact.value)


def missing(curve: Curve, known: dict[str, Any], *, is_part: bool = False) -> list[str]:
    """The conventions that are still needed to convert a curve."""
    needed = ["db_reference" if known["decibel"] else "unit"]
    if curve.unit == FULL_SCALE:
        needed.append("calibration")
    if curve.kind in ("values", "time") and curve.x is None and not is_part:
        needed.append("rate")
    elif curve.kind == "spectrum" and not is_part:
        needed += ["spectrum", "weighting"]
        # A density is an RMS value with the window's bandwidth divided out.
        if known.get("spectrum") not in ("psd", "asd"):
            needed.append("scaling")
            if "octave" not in known.get("line_width", "") and known.get("window") != "none":
                needed.append("window_correction")
                if known.get("window_correction") != "energy" and "noise_bandwidth" not in known:
                    needed.append("window")
    return [name for name in needed if name not in known]


def require(curve: Curve, stated: dict[str, Any], *, is_part: bool = False) -> dict[str, Any]:
    """What `settle` gives, but a convention that is needed and unknown is refused too."""
    known = settle(curve, stated)
    if names := missing(curve, known, is_part=is_part):
        label = f" (its unit reads {curve.unit!r})" if curve.unit and "unit" in names else ""
        if "rate" in names and curve.declared.step:
            label += f" (its time step is rounded to {curve.declared.step:.6f} s)"
        wanted = "; ".join(f"`{name}` ({CHOICES[name]})" for name in names)
        raise InputError(f"The file does not say enough{label}. State in the manifest: {wanted}.")
    if known["quantity"] not in REFERENCES:
        raise InputError(f"It measures {known['quantity']}, which has no level. Leave it out by listing `channels`.")
    return known
