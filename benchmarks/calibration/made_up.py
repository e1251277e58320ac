"""Campaigns that owe nothing to the simulator, each awkward in one way, and any number of further builds of each."""

from dataclasses import dataclass

import numpy as np

from rnbench import Channel, Dataset

KINDS = ("plain", "heavy tails", "one at a time", "unequal repeats", "near ties", "no signal", "families", "drift")
FREQ = np.linspace(20, 250, 24)
PARTS, RESPONSES, MOST_BUILDS = 6, 6, 64
CHANNELS = [Channel(f"part {index}", "stiffness", "dB re 1 N/m") for index in range(PARTS)] + [
    Channel(f"hub {index}", "acceleration", "dB re 1 µm/s²") for index in range(RESPONSES)
]
FIRST_DAY = np.datetime64("2026-01-05")


@dataclass(frozen=True)
class Vehicle:
    """Levels are smooth in the parts, but for a resonance that moves. Assembly shows in the hubs and at the ear."""

    kind: str
    seed: int
    builds: int = 16
    families: int = 4
    drift: float = 1.5  # dB over the campaign

    def measured(self) -> Dataset:
        """A larger campaign of the same vehicle begins with the same builds."""
        index = np.arange(MOST_BUILDS)
        most = self._builds(self._random(1), index % self.families, index, "B")
        return most.take(np.flatnonzero(np.isin(most.group, most.builds[: self.builds]))).rebuild()

    def further(self, count: int, new_families: bool = False, later: bool = False) -> Dataset:
        """By default, of the same families and dates. Those that are `later` follow within half as long again."""
        rng, index = self._random(2), np.arange(count)
        day = self.builds + index % (self.builds // 2) if later else index % self.builds
        return self._builds(
            rng, self.families + index if new_families else rng.integers(self.families, size=count), day, "F"
        )

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, KINDS.index(self.kind), *purpose])

    def _builds(self, rng: np.random.Generator, family: np.ndarray, day: np.ndarray, letter: str) -> Dataset:
        own, count, kind = self._random(0), len(family), self.kind
        signal, assembly, noise = own.uniform([1.0, 0.3, 0.3], [3.0, 1.0, 0.7])
        slopes, coupling = _smooth(own, PARTS, RESPONSES + 1), _smooth(own, 3, RESPONSES + 1)
        slopes *= own.dirichlet(np.ones(PARTS))[:, None, None] ** 0.5
        tuning, ageing = own.normal(0, PARTS**-0.5, PARTS), 1 + 0.3 * _smooth(own)

        parts, size = rng.uniform(-1.7, 1.7, (count, PARTS)), np.ones(count)
        shared = np.zeros((count, RESPONSES + 1, len(FREQ)))
        if kind == "heavy tails":
            parts, size = 0.8 * rng.standard_t(5, parts.shape), np.sqrt(1.5 / rng.chisquare(3, count))
        elif kind == "one at a time":
            parts = 2 * parts * (np.arange(PARTS) == rng.integers(PARTS, size=(count, 1)))
        elif kind == "families":
            donors = [self._random(3, each) for each in range(family.max() + 1)]
            parts = 0.4 * parts + np.array([each.normal(0, 0.9, PARTS) for each in donors])[family]
            shared += np.array([_smooth(each, RESPONSES + 1) for each in donors])[family]
        elif kind == "drift":
            shared[:, -1] += self.drift * day[:, None] / self.builds * ageing

        peak = np.exp(-(((FREQ - 120 - 25 * (parts @ tuning)[:, None]) / 20) ** 2))
        effect = signal * (np.tensordot(parts, slopes, 1) + 1.5 * peak[:, None])
        effect[:, -1] *= kind != "no signal"
        loose = np.tensordot(rng.normal(0, 3**-0.5, (count, 3)), coupling, 1) * (kind != "no signal")
        loose = assembly * (loose + 0.5 * _smooth(rng, count, RESPONSES + 1))
        repeats = (
            rng.choice([1, 1, 2, 4], count) if kind == "unequal repeats" and letter == "B" else np.ones(count, int)
        )
        build = np.arange(count).repeat(repeats)
        scatter = size[build, None, None] * (loose[build] + noise * rng.normal(size=loose[build].shape))
        levels = 60 + (effect + shared)[build] + scatter
        tables = np.broadcast_to(120 + 2.5 * parts[build, :, None], (len(build), PARTS, len(FREQ)))
        return Dataset(
            np.hstack([tables, levels[:, :-1]]),
            levels[:, -1],
            FREQ,
            np.char.add(letter, np.char.zfill(build.astype(str), 4)),
            channels=CHANNELS,
            family=family[build] if kind == "families" else None,
            date=FIRST_DAY + day[build] if kind == "drift" else None,
            name=kind,
            simulated=True,
        )


def _smooth(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Random curves over the lines, of unit variance."""
    bumps = np.exp(-(((FREQ - np.linspace(20, 250, 8)[:, None]) / 30) ** 2))
    return rng.normal(size=(*shape, len(bumps))) @ (bumps / np.linalg.norm(bumps, axis=0))
