"""Generate made-up campaigns for the calibration studies, independently of rnbench's simulator.

A campaign is a dataset of builds (physical variants of one vehicle), each measured in one or more runs. Each of the
`KINDS` of campaign is statistically difficult in one way. A `Vehicle` also gives any number of further builds, on which
a model's true error can be measured.
"""

from dataclasses import dataclass

import numpy as np

from rnbench import Channel, Dataset

# A kind's position seeds its random numbers, so add new kinds at the end.
KINDS = (
    "plain",  # the parts vary independently and uniformly
    "heavy tails",  # the parts and the scatter follow Student's t distribution
    "one at a time",  # each build changes one part
    "unequal repeats",  # a measured build has 1, 2 or 4 runs
    "near ties",  # as "plain", but measuring.py compares models that are almost equally good
    "no signal",  # the inputs say nothing about the microphone
    "families",  # builds derived from the same donor vehicle resemble each other
    "drift",  # the microphone's level rises from day to day
)
FREQ = np.linspace(20, 250, 24)  # Hz
PARTS = 6  # stiffness channels, which come first among the inputs
HUBS = 6  # acceleration channels
RESPONSES = HUBS + 1  # the hubs, then the microphone
ASSEMBLY_FACTORS = 3  # hidden causes of assembly scatter, which the hubs and the microphone share
MAX_BUILDS = 64  # always generated, so that a campaign's first builds do not depend on its size
FIRST_DAY = np.datetime64("2026-01-05")
CHANNELS = [
    *(Channel(f"part {index}", "stiffness", "dB re 1 N/m") for index in range(PARTS)),
    *(Channel(f"hub {index}", "acceleration", "dB re 1 µm/s²") for index in range(HUBS)),
]

# Independent streams of random numbers.
_VEHICLE_STREAM = 0
_MEASURED_STREAM = 1
_FURTHER_STREAM = 2
_FAMILY_STREAM = 3


@dataclass(frozen=True)
class _Properties:
    """The random properties that all builds of one vehicle share."""

    signal: float  # size of the parts' effects, in dB
    assembly: float  # size of the scatter between builds, in dB
    noise: float  # standard deviation between runs, in dB
    slopes: np.ndarray  # linear effect of each part, [parts, responses, lines]
    coupling: np.ndarray  # effect of each assembly factor, [factors, responses, lines]
    tuning: np.ndarray  # how far each part moves the resonance, [parts]
    drift_shape: np.ndarray  # relative size of the drift, [lines]

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "_Properties":
        signal, assembly, noise = rng.uniform([1.0, 0.3, 0.3], [3.0, 1.0, 0.7])
        slopes = _smooth_curves(rng, PARTS, RESPONSES)
        coupling = _smooth_curves(rng, ASSEMBLY_FACTORS, RESPONSES)
        variance_shares = rng.dirichlet(np.ones(PARTS))
        slopes *= variance_shares[:, None, None] ** 0.5
        tuning = rng.normal(0, PARTS**-0.5, PARTS)
        drift_shape = 1 + 0.3 * _smooth_curves(rng)
        return cls(signal, assembly, noise, slopes, coupling, tuning, drift_shape)


@dataclass(frozen=True)
class Vehicle:
    """A made-up vehicle whose levels are linear in its parts, except for one resonance that the parts move.

    Attributes:
        kind: One of `KINDS`.
        seed: Selects the vehicle and its builds.
        builds: The number of measured builds, one a day.
        families: The number of donor vehicles, for the kind "families".
        drift: The rise in dB over the measured builds, for the kind "drift".
    """

    kind: str
    seed: int
    builds: int = 16
    families: int = 4
    drift: float = 1.5

    def measured(self) -> Dataset:
        """Return the measured builds. A larger campaign of the same vehicle begins with the same builds."""
        index = np.arange(MAX_BUILDS)
        largest = self._generate(self._rng(_MEASURED_STREAM), family=index % self.families, day=index, measured=True)
        is_kept = np.isin(largest.group, largest.builds[: self.builds])
        return largest.take(np.flatnonzero(is_kept)).rebuild()

    def further(self, count: int, new_families: bool = False, later: bool = False) -> Dataset:
        """Return builds that are not in the campaign, by default of the same families and dates.

        Args:
            count: The number of builds.
            new_families: Give every build a donor vehicle that has not been seen.
            later: Date the builds after the campaign, within half of its duration.
        """
        rng = self._rng(_FURTHER_STREAM)
        index = np.arange(count)
        day = self.builds + index % (self.builds // 2) if later else index % self.builds
        family = self.families + index if new_families else rng.integers(self.families, size=count)
        return self._generate(rng, family, day, measured=False)

    def _rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, KINDS.index(self.kind), *stream])

    def _generate(self, rng: np.random.Generator, family: np.ndarray, day: np.ndarray, measured: bool) -> Dataset:
        """Generate one build for each entry of `family` and `day`.

        These are the index of its donor vehicle and its days since `FIRST_DAY`. `measured` is false for further builds.
        """
        properties = _Properties.draw(self._rng(_VEHICLE_STREAM))
        count = len(family)
        parts, scatter_scale, offsets = self._draw_builds(rng, properties, family, day)
        effects = self._part_effects(properties, parts)
        assembly = self._assembly_scatter(rng, properties, count)

        has_repeats = measured and self.kind == "unequal repeats"
        runs_per_build = rng.choice([1, 1, 2, 4], count) if has_repeats else np.ones(count, int)
        build = np.arange(count).repeat(runs_per_build)  # of each run
        noise = properties.noise * rng.normal(size=assembly[build].shape)
        scatter = scatter_scale[build, None, None] * (assembly[build] + noise)
        levels = 60 + (effects + offsets)[build] + scatter
        stiffness = np.broadcast_to(120 + 2.5 * parts[build, :, None], (len(build), PARTS, len(FREQ)))
        return Dataset(
            X=np.hstack([stiffness, levels[:, :-1]]),
            y=levels[:, -1],
            freq=FREQ,
            group=np.char.add("B" if measured else "F", np.char.zfill(build.astype(str), 4)),
            channels=CHANNELS,
            family=family[build] if self.kind == "families" else None,
            date=FIRST_DAY + day[build] if self.kind == "drift" else None,
            name=self.kind,
            simulated=True,
        )

    def _draw_builds(
        self, rng: np.random.Generator, properties: _Properties, family: np.ndarray, day: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw what differs between the kinds of campaign.

        Returns:
            The standardised part settings, [builds, parts]; a factor on each build's scatter, [builds]; and the offsets
            in dB that the family or the date causes, [builds, responses, lines].
        """
        count = len(family)
        parts = rng.uniform(-1.7, 1.7, (count, PARTS))  # of about unit variance
        scatter_scale = np.ones(count)
        offsets = np.zeros((count, RESPONSES, len(FREQ)))
        if self.kind == "heavy tails":
            parts = 0.8 * rng.standard_t(5, parts.shape)
            scatter_scale = np.sqrt(1.5 / rng.chisquare(3, count))
        elif self.kind == "one at a time":
            is_changed = np.arange(PARTS) == rng.integers(PARTS, size=(count, 1))
            parts = 2 * parts * is_changed
        elif self.kind == "families":
            family_rngs = [self._rng(_FAMILY_STREAM, index) for index in range(family.max() + 1)]
            family_parts = np.array([family_rng.normal(0, 0.9, PARTS) for family_rng in family_rngs])
            family_offsets = np.array([_smooth_curves(family_rng, RESPONSES) for family_rng in family_rngs])
            parts = 0.4 * parts + family_parts[family]
            offsets += family_offsets[family]
        elif self.kind == "drift":
            offsets[:, -1] += self.drift * day[:, None] / self.builds * properties.drift_shape
        return parts, scatter_scale, offsets

    def _part_effects(self, properties: _Properties, parts: np.ndarray) -> np.ndarray:
        """Return the parts' effects in dB, [builds, responses, lines]: linear, plus a peak that moves around 120 Hz."""
        shift_hz = 25 * (parts @ properties.tuning)[:, None]
        peak = np.exp(-(((FREQ - 120 - shift_hz) / 20) ** 2))
        effects = properties.signal * (np.tensordot(parts, properties.slopes, 1) + 1.5 * peak[:, None])
        if self.kind == "no signal":
            effects[:, -1] = 0
        return effects

    def _assembly_scatter(self, rng: np.random.Generator, properties: _Properties, count: int) -> np.ndarray:
        """Draw the scatter in dB that all runs of a build share, [builds, responses, lines]."""
        factors = rng.normal(0, ASSEMBLY_FACTORS**-0.5, (count, ASSEMBLY_FACTORS))
        common = 0 if self.kind == "no signal" else np.tensordot(factors, properties.coupling, 1)
        independent = 0.5 * _smooth_curves(rng, count, RESPONSES)
        return properties.assembly * (common + independent)


def _smooth_curves(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Draw curves of unit variance, [*shape, lines], as random sums of eight Gaussian bumps."""
    centres_hz = np.linspace(20, 250, 8)
    bumps = np.exp(-(((FREQ - centres_hz[:, None]) / 30) ** 2))
    return rng.normal(size=(*shape, len(bumps))) @ (bumps / np.linalg.norm(bumps, axis=0))
