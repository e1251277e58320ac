"""Count the detections and false alarms of the checks for sensors with reversed polarity.

`rnbench import` compares each run with the majority of runs, and `rnbench predict` compares it with the model's
training data. Both checks are tried on fault-free data, and with one sensor reversed in a third of the builds. The data
comes from the simulator and from the made-up machine of tests/rig.py. The results are counts of runs.

    python benchmarks/paths/polarity.py [--datasets FILE ...]

A FILE is a further dataset with cross-spectra, or its manifest.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rnbench
from rnbench.fits.data_sources import load_data
from rnbench.preprocessing.quality.polarity import reversed_against_majority, reversed_against_reference

sys.path.append(str(Path(__file__).parents[2]))
from tests.polarity import with_reversed_sensors
from tests.rig import Rig

SETTINGS = {
    "sim-paths": lambda seed: rnbench.simulate("paths", builds=12, seed=seed),
    "sim-hostile": lambda seed: rnbench.simulate("hostile", builds=12, seed=seed),
    "rig": lambda seed: Rig(seed).dataset(range(12)),
}


def count_alarms(dataset: rnbench.Dataset) -> Counter[str]:
    """Reverse each input in turn in a third of the builds. The other builds stand for a model's training data."""
    is_new = np.isin(dataset.group, dataset.builds[::3])
    new_rows = np.flatnonzero(is_new)
    sensors = dataset.cross.channels  # the indices of the inputs that have cross-spectra
    reference = dataset.cross.mean_coherency(np.flatnonzero(~is_new), sensors)
    # Both checks return a dict with an entry for each run that they report, under the run's index.
    counts: Counter[str] = Counter()
    counts["clean runs"] = len(dataset)
    counts["import: false alarms"] = len(reversed_against_majority(dataset))
    counts["clean new runs"] = len(new_rows)
    counts["predict: false alarms"] = len(reversed_against_reference(dataset.take(new_rows), sensors, reference))
    for sensor in sensors:
        faulty = with_reversed_sensors(dataset, new_rows, [sensor])
        counts["faulty runs"] += len(new_rows)
        counts["import: detected"] += int(is_new[list(reversed_against_majority(faulty))].sum())
        counts["predict: detected"] += len(reversed_against_reference(faulty.take(new_rows), sensors, reference))
    return counts


def main() -> None:
    """Print the counts, with a column for each source of data."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--vehicles", type=int, default=10)
    parser.add_argument("--datasets", nargs="+", type=Path, default=[])
    options = parser.parse_args()
    results = {}
    with threadpool_limits(1):
        for name, make_dataset in SETTINGS.items():
            results[name] = Counter()
            for seed in range(options.first_seed, options.first_seed + options.vehicles):
                results[name].update(count_alarms(make_dataset(seed)))
        for path in options.datasets:
            results[path.stem] = count_alarms(load_data(path))
    print(pd.DataFrame(results).to_string())


if __name__ == "__main__":
    main()
