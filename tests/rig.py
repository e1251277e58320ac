"""A made-up machine with known transfer paths. It shares no code with the simulator.

Four hubs of three coupled axes, each shaken by several sources, pass forces through bushes to echoing paths.
"""

import numpy as np
from scipy import signal

import rnbench

RATE = 512
HUBS = ("FL", "FR", "RL", "RR")
PARTS = {"front arm": "F", "front link": "F", "rear arm": "R", "rear link": "R", "rear beam": "R"}
NAMES = [f"{hub}_{axis}" for hub in HUBS for axis in "xyz"]


class Rig:
    """`tied` makes the two front parts change together. `wind` is the size of what no hub causes."""

    def __init__(self, seed=0, seconds=10, top=200, seats=1, wind=0.15, tied=False):
        self.seed, self.size, self.wind, self.tied = seed, seconds * RATE, wind, tied
        self.freq, self.bins = np.arange(20.0, top + 1, 2), np.fft.rfftfreq(self.size, 1 / RATE)
        rng, time = np.random.default_rng([seed, 1]), np.arange(128) / RATE
        echoes = rng.normal(size=(seats, len(PARTS), 4, 3, 128)) * np.exp(-time / 0.035) * (time > 0.004)
        self.paths = np.fft.rfft(echoes, self.size) * rng.lognormal(0, 0.4, (len(PARTS), 1, 1, 1))
        self.loads = np.array([[hub[0] == axle for hub in HUBS] for axle in PARTS.values()])
        self.coupling = np.eye(3) + 0.3 * rng.normal(size=(len(PARTS), 3, 3))
        self.mixing = np.fft.rfft(rng.normal(size=(4, 3, 3, 6)) * [[1], [0.5], [0.2]], self.size)
        self.tuning = rng.uniform(50, 150, (4, 3, 1))

    def stiffness(self, build):
        own = np.exp(np.random.default_rng([self.seed, 2, build]).uniform(-0.6, 0.6, len(PARTS)))
        own[1] = own[0] if self.tied else own[1]
        return own

    def run(self, build, run=0, speed=1.0):
        """The hubs' signals, and what each part and then the wind adds at each seat: `[seats, parts + 1, samples]`."""
        fitting, rng = np.random.default_rng([self.seed, 3, build]), np.random.default_rng([self.seed, 4, build, run])
        true = self.stiffness(build)[:, None] * fitting.lognormal(0, 0.05, self.loads.shape) * self.loads
        ratio = self.bins / self.tuning / np.sqrt(true.sum(axis=0) / self.loads.sum(axis=0))[:, None, None]
        sources = np.fft.rfft(rng.normal(size=(4, 3, self.size)) * rng.lognormal(0, 0.1, (4, 3, 1)))
        hubs = speed * np.einsum("hasf,hsf->haf", self.mixing, sources) / (1 - ratio**2 + 0.4j * ratio)
        forces = np.einsum("ph,pab,hbf->phaf", true / (1 + 0.15 * true), self.coupling, hubs)
        forces *= 1 + 0.03 * fitting.normal(size=(*forces.shape[:3], 1))
        parts = np.fft.irfft(np.einsum("sphaf,phaf->spf", self.paths, forces))
        wind = 100 * self.wind * speed**2 * rng.normal(size=(len(parts), 1, self.size))
        hubs = np.fft.irfft(hubs).reshape(12, -1)
        return hubs + 0.03 * rng.normal(size=hubs.shape), 1e-3 * np.hstack([parts, wind])

    def signals(self, build, run=0, speed=1.0):
        hubs, shares = self.run(build, run, speed)
        return np.vstack([hubs, shares.sum(axis=1)])

    def cross(self, signals):
        """SciPy's cross-power in each line, `[signals, signals, lines]`."""
        freq, density = signal.csd(signals[:, None], signals[None], RATE, nperseg=RATE // 2)
        return 2 * density[..., np.isin(freq, self.freq)]

    def true_contributions(self, build, run=0):
        """The level of each part, and of the wind, at the first seat."""
        return 10 * np.log10(self.cross(self.run(build, run)[1][0]).diagonal().real.T / 20e-6**2)

    def dataset(self, builds, speeds=(1.0,), at=True, edit=lambda build, signals: signals):
        rows = [(build, run, speed) for build in builds for run, speed in enumerate(speeds)]
        cross = np.array([self.cross(edit(row[0], self.signals(*row))) for row in rows])
        with np.errstate(divide="ignore"):
            levels = 10 * np.log10(cross.diagonal(axis1=1, axis2=2).real.swapaxes(1, 2))
        parts = np.array([self.stiffness(build) for build, _, _ in rows])[..., None] * np.ones(len(self.freq))
        channels = [rnbench.Channel(name, "acceleration", "dB re 1 µm/s²") for name in NAMES]
        for part, axle in PARTS.items():
            channels.append(rnbench.Channel(part, "stiffness", "N/mm", part, [axle + "L", axle + "R"] if at else ()))
        return rnbench.Dataset(
            np.hstack([levels[:, :12] + 120, 300 * parts]),
            levels[:, 12:] - 20 * np.log10(20e-6),
            self.freq,
            [f"B{build}" for build, _, _ in rows],
            channels=channels,
            target=[rnbench.Channel(f"seat {seat}", "pressure", "dB re 20 µPa") for seat in range(len(self.paths))],
            cross_spectra=cross,
            conditions={"speed [km/h]": [60 * speed for _, _, speed in rows]} if len(speeds) > 1 else None,
            name="rig",
        )
