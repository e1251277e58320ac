"""The measurement set-ups that the simulator offers.

"afw" and "einn" follow the two papers that published the networks AFW-LSTM and EINN, which the README cites. Those list
no channels, so the channels are inferred from their counts. "campaign" has several seats, speeds and roads (see
`programme`). "paths" is recorded as time signals for transfer path analysis, and "hostile" is a harder version of it
(see `recordings`).

A build is one prototype, and a run is one measurement of it. A knuckle carries a wheel. A part's table is its stiffness
against frequency, which makes one input channel for each axis. AFW stands for adaptive feature weighting, and EINN for
empirical-informed neural network. A condition says how a run is driven, such as its speed and road.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from rnbench.data import Array, Channel
from rnbench.datasets.simulator.vehicle import AXES, AXLES, PARTS, SIDES

EAR = Channel("driver's ear", quantity="pressure", unit="dB re 20 µPa", part="cabin")


@dataclass(frozen=True)
class Preset:
    """What a simulated campaign measures.

    Attributes:
        lines: The spectral lines in Hz.
        builds: The default number of builds.
        sides: The sides of the car whose knuckles carry accelerometers.
        parts: The parts that vary between builds and whose stiffness is an input, as indices into `PARTS`.
        averages: The number of independent averages in one line of a 10 s recording, which sets its scatter.
            It grows with the width of a line, so lines of 2 Hz have about twice as many as lines of 1 Hz.
        runs: The default number of runs of each build under each condition.
        one_table: Whether a part has its channels once, instead of once for each side.
        signals: Whether runs are simulated as time signals. Each part then names the knuckle whose motion deforms
            (loads) it.
    """

    lines: range
    builds: int
    sides: tuple[str, ...]
    parts: tuple[int, ...]
    averages: int
    runs: int = 1
    one_table: bool = False
    signals: bool = False

    @property
    def freq(self) -> Array:
        return np.array(self.lines, dtype=float)

    @property
    def table_prefixes(self) -> list[str]:
        """The beginning of the channels' names, such as "left ", for each copy of a part's table.

        Both sides carry the same parts, so the copies hold the same values.
        """
        return [""] if self.one_table else [f"{side} " for side in self.sides]

    @property
    def channels(self) -> list[Channel]:
        """The input channels: the knuckles' accelerations, and then the parts' stiffnesses."""
        channels = []
        for side, axle, axis in product(self.sides, AXLES, AXES):
            name = f"{side} {axle} knuckle {axis}"
            channels.append(Channel(name, "acceleration", "dB re 1 µm/s²", part=f"{axle} knuckle"))
        for prefix, index, axis in product(self.table_prefixes, self.parts, AXES):
            part = PARTS[index]
            loaded_by = (f"{part.axle} knuckle",) if self.signals else ()
            name = f"{prefix}{part.name} {axis}"
            channels.append(Channel(name, "stiffness", "dB re 1 N/m", part=part.name, at=loaded_by))
        return channels


_ALL_PARTS = tuple(range(len(PARTS)))
_LEFT = SIDES[:1]
# The `averages` match Welch's method on 10 s, with a Hann window and 50 % overlap: 37 in lines of 2 Hz, and 18 in 1 Hz.
_EINN = Preset(range(20, 301, 2), builds=20, sides=_LEFT, parts=_ALL_PARTS, averages=37)
PRESETS = {
    # Four of the six bushings and both dampers, which with the knuckles make the paper's 48 channels.
    "afw": Preset(range(1, 301), builds=16, sides=SIDES, parts=(0, 2, 3, 4, 5, 6), averages=18),
    "einn": _EINN,
    "campaign": replace(_EINN, builds=16, sides=SIDES, runs=2, one_table=True),
    "paths": replace(_EINN, builds=16, sides=SIDES, one_table=True, signals=True),
    "hostile": replace(_EINN, builds=16, sides=_LEFT, one_table=True, signals=True),
}
