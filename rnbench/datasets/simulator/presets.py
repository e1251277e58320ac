"""Measurement set-ups. The two papers list no channels, so theirs are inferred from their counts."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from rnbench.data import Array, Channel
from rnbench.datasets.simulator.vehicle import AXES, AXLES, PARTS, SIDES, Part

EAR = Channel("driver's ear", "pressure", "dB re 20 µPa", "cabin")


@dataclass(frozen=True)
class Preset:
    lines: range  # Hz
    builds: int
    sides: tuple[str, ...]
    parts: tuple[int, ...]  # those that are varied and measured
    averages: int  # independent averages in a line of a 10 s recording
    runs: int = 1  # of each build under each condition
    one_table: bool = False  # a part has channels once, not for each side
    signals: bool = False  # its runs are time signals, and its parts say what loads them

    @property
    def freq(self) -> Array:
        return np.array(self.lines, dtype=float)

    @property
    def tabled_sides(self) -> list[str]:
        """How the name of a part's channel begins."""
        return [""] if self.one_table else [f"{side} " for side in self.sides]

    @property
    def channels(self) -> list[Channel]:
        knuckles = [
            Channel(f"{side} {axle} knuckle {axis}", "acceleration", "dB re 1 µm/s²", f"{axle} knuckle")
            for side, axle, axis in product(self.sides, AXLES, AXES)
        ]
        return knuckles + [
            Channel(f"{side}{part.name} {axis}", "stiffness", "dB re 1 N/m", part.name, self._at(part))
            for side, part, axis in product(self.tabled_sides, [PARTS[index] for index in self.parts], AXES)
        ]

    def _at(self, part: Part) -> tuple[str, ...]:
        return (f"{part.axle} knuckle",) if self.signals else ()


PRESETS = {
    "afw": Preset(range(1, 301), builds=16, sides=SIDES, parts=(0, 2, 3, 4, 5, 6), averages=18),
    "einn": Preset(range(20, 301, 2), builds=20, sides=SIDES[:1], parts=tuple(range(len(PARTS))), averages=37),
    "campaign": Preset(range(20, 301, 2), 16, SIDES, tuple(range(len(PARTS))), averages=37, runs=2, one_table=True),
    "paths": Preset(range(20, 301, 2), 16, SIDES, tuple(range(len(PARTS))), 37, one_table=True, signals=True),
    "hostile": Preset(range(20, 301, 2), 16, SIDES[:1], tuple(range(len(PARTS))), 37, one_table=True, signals=True),
}
