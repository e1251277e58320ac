"""From a limit's entries to the lines of one target that each of its points sums."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rnbench.data import Array, Schema, unit_labels
from rnbench.data.schema import OVERALL, ROAD_NOISE_BANDS, band_of, is_resolved
from rnbench.data.spectra import line_edges, third_octave_centre
from rnbench.errors import InputError, unknown
from rnbench.importers.axes import is_even
from rnbench.importers.ceilings.entries import LimitCell
from rnbench.importers.ceilings.wording import NARROW, Facts
from rnbench.importers.levels import NOISE_BANDWIDTHS, rebin
from rnbench.importers.problems import placed
from rnbench.names import find

_BAND_NAMES = {1: "octave", 3: "third octave"}
_ROUNDED = 0.021  # how far a typed centre may lie from the exact one, as 31 does from 31.6
_ABOVE_RMS = {"rms": 0.0, "peak": 10 * math.log10(2), "peak-to-peak": 10 * math.log10(8)}
_FEWEST_LINES = 10  # so many even steps may be a spectrum, and not corners


class Ceiling(NamedTuple):
    """A ceiling on the summed power of the lines from `first` on, each raised by its one of the `gains` in dB."""

    name: str
    freq: tuple[float, float, float]
    level: float
    weighting: str
    first: int
    gains: Array


@dataclass
class Placer:
    """Places entries that share their `facts` on the one target of `schema`.

    It adds to the `notices`, and to the names of what is `left_out`.
    """

    schema: Schema
    facts: Facts
    notices: list[str]
    left_out: list[str]

    def __post_init__(self) -> None:
        self.freq, self.edges = self.schema.freq, line_edges(self.schema.freq)
        self.widths = np.diff(self.edges)
        self.is_even = len(self.freq) > 1 and is_even(self.freq)
        self.is_density = self.facts.get("spectrum") in ("psd", "asd")

    def points(self, entries: list[LimitCell]) -> Iterator[Ceiling]:
        """The points of those entries that the lines can give."""
        for entry in entries:
            if entry.frequency is None and not math.isnan(entry.level):
                with placed(f"Row {entry.row}"):
                    yield from self._between(entry, *entry.edges) if entry.edges else self._named(entry)
        curve = [entry for entry in entries if entry.frequency is not None]
        if filled := [entry for entry in curve if not math.isnan(entry.level)]:
            per_octave = _bands_per_octave(np.unique(_frequencies(curve)), self.facts)
            yield from self._curve(filled) if per_octave == NARROW else self._octaves(filled, per_octave)

    def _weighting(self) -> str:
        own = self.schema.target.parsed_unit.weighting
        if "weighting" not in self.facts and own != "none":
            raise InputError(
                f"{self.schema.target.name} is {own}-weighted, and the limit does not say whether it is. "
                f"Give its unit as dB({own}), or as dB(Z) if it is not weighted."
            )
        return str(self.facts.get("weighting", "none"))

    def _gains(self, weighting: str) -> Array:
        """The dB that turn the target's levels into the power in each line, in the limit's reference and scaling."""
        target = self.schema.target
        gains, own = target.gains(self.freq, weighting), unit_labels.parse(target.unit)
        if reference := self.facts.get("db_reference"):
            if not is_quantity(reference.quantity, self.schema):
                raise InputError(f"It limits {reference.quantity}, which {target.name} is not. Check its unit.")
            gains += 20 * math.log10((own.get("db_reference") or reference).factor / reference.factor)
        if "scaling" in self.facts:
            gains += _ABOVE_RMS[self.facts["scaling"]] - _ABOVE_RMS[own.get("scaling", "rms")]
        return gains

    def _named(self, entry: LimitCell) -> Iterator[Ceiling]:
        bands, edges = self.schema.bands, ROAD_NOISE_BANDS
        names = [OVERALL if band.name.startswith(f"{OVERALL} dB") else band.name for band in bands]
        if (index := find(entry.name, names)) is None:
            usual = [name for name in edges if not is_resolved(band_of(name, *edges[name], self.freq), self.freq)]
            if find(entry.name, usual) is None:
                raise InputError(f"{unknown('band', entry.name, [band.name for band in bands])} Or give its edges.")
            self.left_out.append(entry.name)
            return
        band = bands[index]
        if "weighting" not in self.facts and band.weighting != "none":
            raise InputError("The overall level may be weighted or not. Call it `overall dB(A)` or `overall dB(Z)`.")
        weighting = self.facts.get("weighting", "none")
        name = band.name if weighting == band.weighting else names[index]
        yield self._band(name, (band.low, (band.low + band.high) / 2, band.high), entry.level, weighting, band.lines)

    def _between(self, entry: LimitCell, low: float, high: float) -> Iterator[Ceiling]:
        if not low < high:
            raise InputError(f"Its band runs from {low:g} to {high:g} Hz. Give the lower edge first.")
        if self.facts.get("per_octave") == NARROW:
            raise InputError("A level between edges is that of the whole band. Give a narrow-band curve as corners.")
        name = entry.name or f"{low:g} to {high:g} Hz"
        yield from self._summed(name, (low, (low + high) / 2, high), entry.level, prefer_whole_lines=True)

    def _octaves(self, entries: list[LimitCell], per_octave: int) -> Iterator[Ceiling]:
        kind = _BAND_NAMES[per_octave]
        if "per_octave" not in self.facts:
            self.notices.append(f"The limit is read as {kind} levels, since its frequencies are their centres.")
        numbers, fits = _band_numbers(_frequencies(entries))
        for entry, number, is_centre in zip(entries, numbers.tolist(), fits, strict=True):
            if not is_centre or (per_octave == 1 and number % 3):
                raise InputError(f"Row {entry.row}: No {kind} has its centre at {entry.frequency:g} Hz. Mend it.")
            centre, half = third_octave_centre(number), 1.5 / per_octave
            freq = (10 ** ((number - half) / 10), centre, 10 ** ((number + half) / 10))
            yield from self._summed(f"{kind} {centre:g} Hz", freq, entry.level, prefer_whole_lines=not self.is_even)

    def _summed(
        self, name: str, freq: tuple[float, float, float], level: float, prefer_whole_lines: bool
    ) -> Iterator[Ceiling]:
        """A band as whole lines or, if it is two lines wide or more, with the shares of those on its edges."""
        low, _, high = freq
        band = band_of(name, low, high, self.freq)
        inside = np.diff(self.edges.clip(low, high))
        lines = np.flatnonzero(inside > 0)
        can_share = inside.sum() > 0.99 * (high - low) and high - low >= 2 * self.widths[lines].max()
        if is_resolved(band, self.freq) and (prefer_whole_lines or not can_share):
            yield self._band(name, freq, level, self._weighting(), band.lines)
        elif can_share:
            point = self._band(name, freq, level, self._weighting(), (lines[0], lines[-1] + 1))
            yield point._replace(gains=point.gains + 10 * np.log10(inside[lines] / self.widths[lines]))
        else:
            self.left_out.append(name)

    def _band(
        self, name: str, freq: tuple[float, float, float], level: float, weighting: str, lines: tuple[int, int]
    ) -> Ceiling:
        if self.is_density:
            raise InputError(f"The limit of {name} is a density. Give a band's whole level, in dB.")
        return Ceiling(name, freq, level, weighting, lines[0], self._gains(weighting)[slice(*lines)])

    def _curve(self, entries: list[LimitCell]) -> Iterator[Ceiling]:
        x, y = _corners(entries)
        weighting = self._weighting()
        gains = self._gains(weighting) + 10 * np.log10(self._line_width(x) / self.widths)
        # At a step, the lower of its two levels holds.
        levels = np.minimum(np.interp(self.freq, x, y), np.interp(-self.freq, -x[::-1], y[::-1]))
        if len(x) >= _FEWEST_LINES and is_even(x) and x[1] - x[0] < 0.95 * self.widths.min():
            levels = 10 * np.log10(rebin(line_edges(x, even=True), 10 ** (y / 10), self.edges) / self.widths)
        if x[0] < self.edges[0]:
            self.left_out.append(f"the curve below {self.freq[0]:g} Hz")
        if x[-1] > self.edges[-1]:
            self.left_out.append(f"the curve above {self.freq[-1]:g} Hz")
        slack = 0.05 * self.widths  # files round their frequencies
        for line in np.flatnonzero((x[0] - slack <= self.freq) & (self.freq <= x[-1] + slack)).tolist():
            freq = (self.edges[line], self.freq[line], self.edges[line + 1])
            yield Ceiling(f"{freq[1]:g} Hz", freq, levels[line], weighting, line, gains[line : line + 1])

    def _line_width(self, x: Array) -> float:
        """The width in Hz of the band whose power each level of a narrow-band curve stands for."""
        if self.is_density:
            return 1.0
        bandwidth, own = 1.0, float(self.widths.mean())
        if self.facts.get("window_correction") == "amplitude":
            if "window" not in self.facts:
                raise InputError("Its lines are corrected for amplitude. Add a row such as `Window: Hann` above them.")
            bandwidth = NOISE_BANDWIDTHS[self.facts["window"]]
        if (stated := self.facts.get("resolution")) is not None:
            if not stated > 0:
                raise InputError("Its resolution is 0 Hz. Give the width of its lines.")
            if not np.allclose(self.widths, stated, rtol=0.01):
                self.notices.append(f"The spectrum is scaled to the limit's {stated:g} Hz lines, as broadband noise.")
            return float(stated * bandwidth)
        fix = (
            "State the width of the lines that it was set for, in a row `Resolution: ... Hz` above the table or in a "
            "column `Resolution [Hz]`. If it is a density, give its unit as dB/Hz."
        )
        steps = np.diff(x)
        step = float(np.median(steps))
        is_spectrum = len(x) >= _FEWEST_LINES and np.mean(np.abs(steps - step) <= 0.1 * step) > 0.8
        if not self.is_even:
            raise InputError(f"It is a narrow-band curve, and the model's lines differ in width. {fix}")
        if is_spectrum and not math.isclose(step, own, rel_tol=0.05):
            raise InputError(f"Its points are {step:g} Hz apart, and the model's lines {own:g} Hz. {fix}")
        if self.schema.target.parsed_unit.per_hertz and not math.isclose(own, 1, rel_tol=0.01):
            raise InputError(f"{self.schema.target.name} is a density, and the limit may be one or not. {fix}")
        if not is_spectrum:
            self.notices.append(f"The limit is read as the corners of a curve for the model's {own:g} Hz lines.")
        return own * bandwidth


def is_quantity(quantity: str, schema: Schema) -> bool:
    """Whether the target may measure this quantity."""
    target = schema.target
    if target.parsed_unit.quantity:
        return quantity == target.parsed_unit.quantity
    return target.may_be_sound == (quantity == "pressure") or not target.measures


def _frequencies(entries: list[LimitCell]) -> Array:
    return np.array([entry.frequency for entry in entries], dtype=float)


def _corners(entries: list[LimitCell]) -> tuple[Array, Array]:
    """A curve's frequencies and levels in rising order. Two neighbouring rows at one frequency make a step."""
    x, y = _frequencies(entries), np.array([entry.level for entry in entries])
    if np.ptp(x) == 0:
        raise InputError(f"Row {entries[0].row}: One frequency makes no curve. Add another, or give a band's edges.")
    order = np.lexsort((np.arange(len(x)) * (-1 if (np.diff(x) <= 0).all() else 1), x))
    x, y = x[order], y[order]
    if len(apart := np.flatnonzero((np.diff(x) == 0) & (np.diff(y) != 0) & (np.abs(np.diff(order)) > 1))):
        first, second = (entries[index].row for index in order[apart[0] : apart[0] + 2])
        raise InputError(
            f"Rows {first} and {second} both limit {x[apart[0]]:g} Hz. Keep one, or tell them apart by seat."
        )
    if len(x) > 3 and np.unique(x[np.diff(x, append=np.inf) == 0]).size == np.unique(x).size:
        raise InputError("It has two levels for every frequency. Keep one, or tell them apart by seat or condition.")
    return x, y


def _band_numbers(x: Array) -> tuple[Array, Array]:
    """The number of the nearest third octave, which is 30 at 1 kHz, and whether each frequency is its centre."""
    numbers = np.round(10 * np.log10(np.maximum(x, 1e-3))).astype(int)
    return numbers, np.abs(x / 10 ** (numbers / 10) - 1) < _ROUNDED


def _bands_per_octave(x: Array, facts: Facts) -> int:
    """What the headings state, or else what the distinct frequencies `x` show beyond doubt."""
    if (stated := facts.get("per_octave")) is not None:
        if stated not in (NARROW, *_BAND_NAMES):
            raise InputError("Its bands are neither octaves nor third octaves. Give each one's low and high edge.")
        return int(stated)
    numbers, fits = _band_numbers(x)
    steps = np.diff(numbers)
    if fits.all() and len(x) > 2:
        if (steps == 1).all():
            return 3
        if (steps == 3).all() and numbers[0] % 3 == 0:
            return 1
    if "resolution" in facts or facts.get("spectrum") in ("psd", "asd") or (len(x) >= _FEWEST_LINES and is_even(x)):
        return NARROW
    # Corners are often round numbers, and many of those are centres too. But nobody draws a corner at 63 Hz.
    could_be_centres = fits.all() and ((x % 10 != 0).any() or (steps == 1).any() or len(x) > 4)
    ratios = np.diff(np.log(x[x > 0]))
    is_geometric = len(ratios) > 4 and np.mean(np.abs(ratios / np.median(ratios) - 1) < 0.1) > 0.6
    if could_be_centres or (is_geometric and ratios[0] < 1.5 * ratios[-1]) or "centres" in facts:
        raise InputError(
            "Its frequencies could be the centres of bands or the corners of a narrow-band curve. "
            "Head them `Third octave [Hz]`, `Octave [Hz]` or `Narrow band [Hz]`."
        )
    return NARROW
