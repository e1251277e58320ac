"""A simulated vehicle that can be built with any parts, and whose truth is known."""

from functools import cached_property
from itertools import combinations, product

import numpy as np

from rnbench import Dataset
from rnbench.data import Array
from rnbench.datasets.simulator import Campaign
from rnbench.datasets.simulator.presets import PRESETS
from rnbench.datasets.simulator.recordings import Recordings
from rnbench.datasets.simulator.vehicle import PARTS

NAMES = [part.name for part in PARTS]
FURTHER = range(1000, 1020)  # the numbers of builds that no model is fitted on


class Workshop:
    """Sets of parts are factors on the nominal ones, `[..., parts]`."""

    def __init__(self, preset: str, seed: int) -> None:
        self.campaign = (Recordings if PRESETS[preset].signals else Campaign)(preset, seed)
        self._drawn, self._ordered = self.campaign.scales, {}
        self.campaign.scales = lambda build: self._ordered.get(build, self._drawn(build))

    def random(self, builds: range) -> Array:
        return np.array(list(map(self._drawn, builds)))

    def build(self, sets: Array, idle: tuple[int, ...] = (), drift: float = 0) -> Dataset:
        """Of `idle` parts only the tables change. The ear's level rises by the `drift` in dB from first to last."""
        self._ordered = dict(enumerate(np.where(np.isin(np.arange(len(NAMES)), idle), 1.0, sets)))
        data = self.campaign.dataset(range(len(sets)))
        for part in idle:
            data.X[:, [each.part == NAMES[part] for each in data.channels]] += 20 * np.log10(sets[:, part, None, None])
        return data.rebuild(y=data.y + np.linspace(0, drift, len(sets))[:, None])

    @cached_property
    def further(self) -> Dataset:
        return self.campaign.dataset(FURTHER)

    def truth(self, sets: Array) -> Array:
        """The spectra without scatter. For time signals, with the smearing that Welch's method shows on other runs."""
        return self._exact(sets) + self._smearing

    def levels(self, sets: Array) -> Array:
        return self._schema.levels(self._exact(sets))

    def best_gain(self, start: Array, built: Array, changes: int, steps: int = 5) -> float:
        """The lowest change of the overall level that so many parts can give within the range that was built."""
        grid, tried = np.geomspace(built.min(axis=0), built.max(axis=0), steps), []
        for parts, rungs in product(combinations(range(len(start)), changes), product(range(steps), repeat=changes)):
            tried.append(start.copy())
            tried[-1][list(parts)] = grid[list(rungs), list(parts)]
        return float(self.levels(np.array(tried))[:, -1].min() - self.levels(start[None])[0, -1])

    def _exact(self, sets: Array) -> Array:
        return np.array(list(map(self.campaign.truth, sets)))

    @cached_property
    def _schema(self):
        return self.campaign.dataset([FURTHER[0]]).schema

    @cached_property
    def _smearing(self) -> Array:
        if not self.campaign.preset.signals:
            return np.zeros(len(self.campaign.freq))
        missed = self.further.y - self._exact(self.random(FURTHER))
        return np.mean(missed - np.median(missed, axis=1, keepdims=True), axis=0)
