"""A made-up machine with known transfer paths, for testing transfer path analysis independently of the simulator.

Four wheel hubs vibrate along three axes, each hub driven by three random sources. Each part (a bush) turns the motion
of the two hubs on its axle into forces. Each force reaches the seats through a random, decaying impulse response. A
build is one choice of the parts' stiffnesses, and a run is one recording of it.

The subscripts of `einsum` are: h hub, a and b axis, p part, s source or seat, f frequency bin.
"""

import numpy as np
from scipy import signal

import rnbench

RATE = 512  # samples per second
HUBS = ("FL", "FR", "RL", "RR")  # front or rear, left or right
AXES = "xyz"
SOURCES = 3  # for each hub
PARTS = {"front arm": "F", "front link": "F", "rear arm": "R", "rear link": "R", "rear beam": "R"}  # and their axles
NAMES = [f"{hub}_{axis}" for hub in HUBS for axis in AXES]  # of the accelerometers
IMPULSE_RESPONSE_SAMPLES = 128
LINE_SPACING = 2  # Hz
REFERENCE_PRESSURE = 20e-6  # Pa


class Rig:
    """One machine, which can be built with any number of random sets of parts.

    Args:
        seed: Selects the machine, its builds and its runs.
        seconds: The duration of a run.
        top: The highest spectral line, in Hz.
        seats: The number of microphones.
        wind: The size of the noise at the seats that no hub causes.
        tied: Make the two front parts change together, so that their contributions cannot be separated.
    """

    def __init__(self, seed=0, seconds=10, top=200, seats=1, wind=0.15, tied=False):
        self.seed = seed
        self.samples = seconds * RATE
        self.seats = seats
        self.wind = wind
        self.tied = tied
        self.freq = np.arange(20.0, top + 1, LINE_SPACING)
        self.bins = np.fft.rfftfreq(self.samples, 1 / RATE)
        self.is_attached = np.array([[hub[0] == axle for hub in HUBS] for axle in PARTS.values()])  # [parts, hubs]

        rng = np.random.default_rng([seed, 1])
        # From force to sound, [seats, parts, hubs, axes, bins]: a delay of 4 ms, and a time constant of 35 ms.
        time = np.arange(IMPULSE_RESPONSE_SAMPLES) / RATE
        noise = rng.normal(size=(seats, len(PARTS), len(HUBS), len(AXES), len(time)))
        impulse_responses = noise * np.exp(-time / 0.035) * (time > 0.004)
        part_gains = rng.lognormal(0, 0.4, (len(PARTS), 1, 1, 1))
        self.transfer_functions = np.fft.rfft(impulse_responses, self.samples) * part_gains
        # From motion along one axis to force along another, [parts, axes, axes].
        self.coupling = np.eye(len(AXES)) + 0.3 * rng.normal(size=(len(PARTS), len(AXES), len(AXES)))
        # From source to hub, [hubs, axes, sources, bins]: filters of six taps, for sources of falling strength.
        filters = rng.normal(size=(len(HUBS), len(AXES), SOURCES, 6)) * [[1], [0.5], [0.2]]
        self.mixing = np.fft.rfft(filters, self.samples)
        self.resonance_hz = rng.uniform(50, 150, (len(HUBS), len(AXES), 1))  # with nominal parts

    def stiffness(self, build):
        """Return the factor on each part's nominal stiffness, as the build sheet would state it."""
        factors = np.exp(np.random.default_rng([self.seed, 2, build]).uniform(-0.6, 0.6, len(PARTS)))
        if self.tied:
            factors[1] = factors[0]
        return factors

    def run(self, build, run=0, speed=1.0):
        """Simulate one run, at a speed relative to 60 km/h.

        Returns:
            The accelerometers' signals in m/s², [accelerometers, samples], and the sound pressure in Pa that each part
            and then the wind adds at each seat, [seats, parts + 1, samples].
        """
        assembly_rng = np.random.default_rng([self.seed, 3, build])
        run_rng = np.random.default_rng([self.seed, 4, build, run])
        tolerance = assembly_rng.lognormal(0, 0.05, self.is_attached.shape)
        true_stiffness = self.stiffness(build)[:, None] * tolerance * self.is_attached  # [parts, hubs]

        motion = self._hub_motion(true_stiffness, speed, run_rng)
        effective_stiffness = true_stiffness / (1 + 0.15 * true_stiffness)  # in series with a flexible body
        forces = np.einsum("ph,pab,hbf->phaf", effective_stiffness, self.coupling, motion)
        forces *= 1 + 0.03 * assembly_rng.normal(size=(*forces.shape[:3], 1))
        part_sound = np.fft.irfft(np.einsum("sphaf,phaf->spf", self.transfer_functions, forces))
        wind_sound = 100 * self.wind * speed**2 * run_rng.normal(size=(self.seats, 1, self.samples))

        accelerations = np.fft.irfft(motion).reshape(len(NAMES), -1)
        sensor_noise = 0.03 * run_rng.normal(size=accelerations.shape)
        return accelerations + sensor_noise, 1e-3 * np.hstack([part_sound, wind_sound])

    def _hub_motion(self, true_stiffness, speed, rng):
        """Return the hubs' Fourier coefficients, [hubs, axes, bins]. Each axis resonates with 20 % damping."""
        mean_stiffness = true_stiffness.sum(axis=0) / self.is_attached.sum(axis=0)
        frequency_ratio = self.bins / self.resonance_hz / np.sqrt(mean_stiffness)[:, None, None]
        white_noise = rng.normal(size=(len(HUBS), SOURCES, self.samples))
        sources = np.fft.rfft(white_noise * rng.lognormal(0, 0.1, (len(HUBS), SOURCES, 1)))
        excitation = speed * np.einsum("hasf,hsf->haf", self.mixing, sources)
        return excitation / (1 - frequency_ratio**2 + 0.4j * frequency_ratio)

    def signals(self, build, run=0, speed=1.0):
        """Return what a recorder would see, [accelerometers + seats, samples]."""
        accelerations, contributions = self.run(build, run, speed)
        return np.vstack([accelerations, contributions.sum(axis=1)])

    def cross(self, signals):
        """Estimate the cross-power in each line by SciPy's Welch method, [signals, signals, lines]."""
        freq, density = signal.csd(signals[:, None], signals[None], RATE, nperseg=RATE // LINE_SPACING)
        return LINE_SPACING * density[..., np.isin(freq, self.freq)]

    def true_contributions(self, build, run=0):
        """Return the level in dB of each part, and then of the wind, at the first seat, [parts + 1, lines]."""
        _, contributions = self.run(build, run)
        power = self.cross(contributions[0]).diagonal().real.T
        return 10 * np.log10(power / REFERENCE_PRESSURE**2)

    def dataset(self, builds, speeds=(1.0,), at=True, edit=lambda build, signals: signals):
        """Return a dataset with cross-spectra, with one run for each build and speed.

        Args:
            builds: The numbers of the builds.
            speeds: The speeds, relative to 60 km/h.
            at: Whether the parts' channels declare at which hubs the parts are.
            edit: Changes a run's signals before their spectra are estimated, for example to plant a fault.
        """
        run_builds = []
        run_speeds = []
        matrices = []
        for build in builds:
            for run, speed in enumerate(speeds):
                run_builds.append(build)
                run_speeds.append(60 * speed)
                matrices.append(self.cross(edit(build, self.signals(build, run, speed))))
        cross_spectra = np.array(matrices)
        power = cross_spectra.diagonal(axis1=1, axis2=2).real.swapaxes(1, 2)
        with np.errstate(divide="ignore"):
            levels = 10 * np.log10(power)
        acceleration_levels = levels[:, : len(NAMES)] + 120  # re 1 µm/s²
        sound_levels = levels[:, len(NAMES) :] - 20 * np.log10(REFERENCE_PRESSURE)
        factors = np.array([self.stiffness(build) for build in run_builds])
        stiffness = 300 * factors[..., None] * np.ones(len(self.freq))  # N/mm

        channels = [rnbench.Channel(name, "acceleration", "dB re 1 µm/s²") for name in NAMES]
        for part, axle in PARTS.items():
            hubs = [axle + "L", axle + "R"] if at else ()
            channels.append(rnbench.Channel(part, "stiffness", "N/mm", part, hubs))
        return rnbench.Dataset(
            np.hstack([acceleration_levels, stiffness]),
            sound_levels,
            self.freq,
            [f"B{build}" for build in run_builds],
            channels=channels,
            target=[rnbench.Channel(f"seat {seat}", "pressure", "dB re 20 µPa") for seat in range(self.seats)],
            cross_spectra=cross_spectra,
            conditions={"speed [km/h]": run_speeds} if len(speeds) > 1 else None,
            name="rig",
        )
