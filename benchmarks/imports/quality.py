"""Measure how often the quality checks report a fault-free simulated campaign, and how often they find a planted fault.

python benchmarks/imports/quality.py [--seeds 20]
"""

import argparse
from collections import Counter

import numpy as np

import rnbench

CAMPAIGNS = {
    "20 builds, 3 runs": {"preset": "einn", "builds": 20, "runs": 3},
    "6 builds, 2 runs": {"preset": "einn", "builds": 6, "runs": 2},
    "8 builds, 6 conditions, 2 runs": {"preset": "campaign", "builds": 8, "gaps": False},
}
# The dB that a fault adds to each line of one microphone.
FAULTS = {
    "3 dB": lambda freq: np.full(len(freq), 3.01),
    "6 dB": lambda freq: np.full(len(freq), 6.02),
    "20 dB": lambda freq: np.full(len(freq), 19.83),
    "12 dB from 120 to 160 Hz": lambda freq: 12.0 * ((freq >= 120) & (freq <= 160)),
    "35 dB at 50 Hz": lambda freq: 35.0 * (freq == 50),
}


def messages(dataset: rnbench.Dataset) -> set[str]:
    findings = rnbench.check_quality(dataset).findings
    return set(findings.loc[findings["check"] != "parts", "message"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seed_count = parser.parse_args().seeds
    for name, options in CAMPAIGNS.items():
        counts: Counter[str] = Counter()
        for seed in range(seed_count):
            clean = rnbench.simulate(**options, seed=seed).without_cross_spectra()
            false_alarms = messages(clean)
            counts["no fault"] += bool(false_alarms)
            row = np.random.default_rng(seed).integers(len(clean))
            scopes = {clean.sample[row]: ("run", row), clean.group[row]: ("build", clean.group == clean.group[row])}
            for culprit, (scope, rows) in scopes.items():
                for fault, gains in FAULTS.items():
                    spectra = clean.spectra
                    spectra[rows, -1] += gains(clean.freq)
                    added = messages(clean.with_spectra(spectra)) - false_alarms
                    counts[f"{fault} in one {scope}"] += any(f"{culprit} " in message for message in added)
        print(f"{name}: campaigns with a finding, of {seed_count}")
        for case, count in counts.items():
            print(f"  {case}: {count}")


if __name__ == "__main__":
    main()
