"""A simulated vehicle that can be built with any parts, and whose true spectra are known. unbuilt.py uses it.

A design is one scale factor for each part, relative to the nominal part. Arrays of designs are [designs, parts].
"""

from functools import cached_property
from itertools import combinations, product

import numpy as np

from rnbench import Dataset
from rnbench.data import Array
from rnbench.datasets.simulator import Recordings, campaign_of
from rnbench.datasets.simulator.coupled.vehicle import IDLE_PART

TEST_BUILDS = range(1000, 1020)  # the numbers of builds that no model is fitted on


class Workshop:
    """Builds and measures designs of one simulated vehicle.

    Args:
        preset: The simulator's preset.
        seed: Selects the vehicle.
    """

    def __init__(self, preset: str, seed: int) -> None:
        self.simulator = campaign_of(preset, seed)
        self.parts = list(self.simulator.parts)
        self.idle_parts = tuple(index for index, part in enumerate(self.parts) if part == IDLE_PART)
        self._truth_by_design: dict[bytes, Array] = {}
        # The simulator asks `scales` for each build's design. Replacing that method lets `build` choose them.
        self._random_design = self.simulator.scales
        self._chosen_designs: dict[int, Array] = {}
        self.simulator.scales = lambda build: self._chosen_designs.get(build, self._random_design(build))

    def random_designs(self, builds: range) -> Array:
        """Return the random designs that the simulator gives these builds."""
        return np.array([self._random_design(build) for build in builds])

    def build(self, designs: Array, idle_parts: tuple[int, ...] = (), drift: float = 0) -> Dataset:
        """Build each design, and measure it once.

        Args:
            designs: The scale factors, [designs, parts].
            idle_parts: The indices of parts that should have no effect. Their input channels follow the designs, but
                the vehicle keeps the nominal parts.
            drift: The rise of the microphone's level from the first build to the last, in dB.
        """
        self._chosen_designs = dict(enumerate(with_nominal_parts(designs, idle_parts)))
        dataset = self.simulator.dataset(range(len(designs)))
        for part in idle_parts:
            is_of_part = [channel.part == self.parts[part] for channel in dataset.channels]
            dataset.X[:, is_of_part] += 20 * np.log10(designs[:, part, None, None])
        return dataset.rebuild(y=dataset.y + np.linspace(0, drift, len(designs))[:, None])

    @cached_property
    def test_runs(self) -> Dataset:
        """One measured run of each of the `TEST_BUILDS`."""
        return self.simulator.dataset(TEST_BUILDS)

    def true_spectra(self, designs: Array) -> Array:
        """Return the spectra in dB that measurements would give without random scatter, [designs, lines]."""
        return self._exact_spectra(designs) + self._resolution_bias

    def true_levels(self, designs: Array) -> Array:
        """Return the exact band levels in dB, [designs, bands]. The last band is the overall level."""
        return self._schema.levels(self._exact_spectra(designs))

    def overall_changes(self, start: Array, designs: Array) -> Array:
        """Return each design's true overall level minus that of the design `start`, in dB. Negative is quieter."""
        return self.true_levels(designs)[:, -1] - self.true_levels(start[None])[0, -1]

    def best_overall_change(self, start: Array, built: Array, changed_parts: int, steps: int = 5) -> float:
        """Find the lowest of the `overall_changes` by grid search.

        Args:
            start: The design to change.
            built: The designs that were built. Each part stays within their range.
            changed_parts: How many parts are changed at once.
            steps: The number of scale factors that are tried for a part.
        """
        grid = np.geomspace(built.min(axis=0), built.max(axis=0), steps)  # [steps, parts]
        candidates = []
        for parts in combinations(range(len(start)), changed_parts):
            for grid_rows in product(range(steps), repeat=changed_parts):
                design = start.copy()
                design[list(parts)] = grid[list(grid_rows), list(parts)]
                candidates.append(design)
        return float(self.overall_changes(start, np.array(candidates)).min())

    def _exact_spectra(self, designs: Array) -> Array:
        for design in designs:
            if design.tobytes() not in self._truth_by_design:
                self._truth_by_design[design.tobytes()] = self.simulator.truth(design)
        return np.array([self._truth_by_design[design.tobytes()] for design in designs])

    @cached_property
    def _schema(self):
        return self.simulator.dataset([TEST_BUILDS[0]]).schema

    @cached_property
    def _resolution_bias(self) -> Array:
        """The dB by which Welch's method smears each line in the test runs. It is zero where the truth includes it."""
        if not isinstance(self.simulator, Recordings):
            return np.zeros(len(self.simulator.freq))
        residuals = self.test_runs.y - self._exact_spectra(self.random_designs(TEST_BUILDS))
        run_offsets = np.median(residuals, axis=1, keepdims=True)
        return np.mean(residuals - run_offsets, axis=0)


def with_nominal_parts(designs: Array, parts: tuple[int, ...]) -> Array:
    """Return a copy of the designs in which the parts with these indices have a scale factor of one."""
    return np.where(np.isin(np.arange(designs.shape[-1]), parts), 1.0, designs)
