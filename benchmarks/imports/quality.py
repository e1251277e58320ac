"""Measure the false alarms and the detections of rnbench's data quality checks, on simulated campaigns.

A false alarm is a finding on a fault-free campaign. A fault is then planted in one microphone, in one run or in all
runs of one build. It counts as detected if a new finding names that run or build.

    python benchmarks/imports/quality.py [--seeds 20]
"""

import argparse
from collections import Counter

import numpy as np

import rnbench

# Arguments of `rnbench.simulate`. A build is one configuration of the vehicle, and a run is one measurement of it.
# Without `gaps`, no spectrum is missing.
CAMPAIGNS = {
    "20 builds, 3 runs": {"preset": "einn", "builds": 20, "runs": 3},
    "6 builds, 2 runs": {"preset": "einn", "builds": 6, "runs": 2},
    "8 builds, 6 conditions, 2 runs": {"preset": "campaign", "builds": 8, "gaps": False},
}
# The dB that a fault adds to each line of one microphone.
FAULTS = {
    "3 dB": lambda freq: np.full(len(freq), 3.01),  # a factor of sqrt(2)
    "6 dB": lambda freq: np.full(len(freq), 6.02),  # a factor of 2
    "20 dB": lambda freq: np.full(len(freq), 19.83),  # a factor of 9.81
    "12 dB from 120 to 160 Hz": lambda freq: 12.0 * ((freq >= 120) & (freq <= 160)),
    "35 dB at 50 Hz": lambda freq: 35.0 * (freq == 50),
}


def finding_messages(dataset: rnbench.Dataset) -> set[str]:
    """Return the messages of all quality checks except "parts", which is about the test plan."""
    findings = rnbench.check_quality(dataset).findings
    return set(findings.loc[findings["check"] != "parts", "message"])


def check_campaign(clean: rnbench.Dataset, seed: int) -> dict[str, int]:
    """Return 1 for each case in which the checks report something, and 0 for the others."""
    false_alarms = finding_messages(clean)
    reported = {"no fault": int(bool(false_alarms))}
    row = np.random.default_rng(seed).integers(len(clean))
    build = clean.group[row]
    scopes = [("run", clean.sample[row], row), ("build", build, clean.group == build)]
    for scope, faulty_name, faulty_rows in scopes:
        for fault, gains in FAULTS.items():
            spectra = clean.spectra  # a copy, [runs, channels, lines], with the microphones last
            spectra[faulty_rows, -1] += gains(clean.freq)
            new_messages = finding_messages(clean.with_spectra(spectra)) - false_alarms
            is_detected = any(f"{faulty_name} " in message for message in new_messages)
            reported[f"{fault} in one {scope}"] = int(is_detected)
    return reported


def main() -> None:
    """Print the counts for each size of campaign."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=20)
    seed_count = parser.parse_args().seeds
    for name, options in CAMPAIGNS.items():
        counts: Counter[str] = Counter()
        for seed in range(seed_count):
            clean = rnbench.simulate(**options, seed=seed).without_cross_spectra()
            counts.update(check_campaign(clean, seed))
        print(f"{name}: campaigns with a finding, of {seed_count}")
        for case, count in counts.items():
            print(f"  {case}: {count}")


if __name__ == "__main__":
    main()
