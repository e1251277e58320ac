"""Measure the time and peak memory of `rnbench inspect` and `rnbench import` on a campaign of exported spectra.

The files are those that the simulator writes for its preset `campaign`. Sixteen builds make 192 runs. The preset has 32
inputs, so accelerometers are added to reach `--channels`.

    python benchmarks/campaign/importing.py [--builds 16 160] [--channels 42]
"""

import argparse
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.command_cost import command_cost

PRESET_INPUTS = 32
# What a user would write into the blanks of the manifest that `inspect` drafts.
ANSWERS = {"spectrum": "linear", "weighting": "none", "window_correction": "amplitude"}


def write_campaign(folder: Path, builds: int, channels: int) -> None:
    """Write the preset's files, and add noisy copies of its accelerometers to each run."""
    import numpy as np

    from rnbench import Channel, Dataset
    from rnbench.datasets.simulator.exports import run_files, write_exports
    from rnbench.datasets.simulator.uff_writer import write_run

    dataset = write_exports(folder, "campaign", builds=builds)
    count = channels - PRESET_INPUTS
    if count <= 0:
        return
    added = [Channel(f"body {index}", "acceleration", dataset.channels[0].unit) for index in range(count)]
    # The copies are of the channels 3 to 11 in turn, 10 dB lower. The noise keeps them from counting as duplicates.
    copied_channels = 3 + np.arange(count) % 9
    levels = dataset.X[:, copied_channels] - 10
    levels += np.random.default_rng(0).normal(0, 0.7, levels.shape)
    wider = Dataset(
        np.hstack([dataset.X, levels]),
        dataset.Y,
        dataset.freq,
        dataset.group,
        channels=[*dataset.channels, *added],
        target=dataset.targets,
    )
    for row, file in enumerate(run_files(dataset)):
        write_run(folder / file, wider.take(np.array([row])))


def fill_in_blanks(manifest: Path) -> None:
    """Complete a drafted manifest with the `ANSWERS`."""
    draft = manifest.read_text(encoding="utf-8")
    filled = re.sub(r"(\w+): FILL_IN", lambda blank: f"{blank[1]}: {ANSWERS[blank[1]]}", draft)
    manifest.write_text(filled, encoding="utf-8")


def measure(builds: int, channels: int) -> None:
    """Print the cost of both commands on a campaign of one size."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "campaign")
        manifest = Path(scratch, "campaign.yaml")
        # A command's peak memory starts from that of this process, so another process writes the files.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write_campaign, folder, builds, channels).result()
        run_count = len(list(folder.glob("runs/*")))
        cost = command_cost("inspect", folder, "--manifest", manifest)
        print(f"{run_count} runs inspect: {cost}", flush=True)
        fill_in_blanks(manifest)
        cost = command_cost("import", manifest, "--out", manifest.with_suffix(".parquet"))
        print(f"{run_count} runs import: {cost}", flush=True)


def main() -> None:
    """Measure each number of builds."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--builds", type=int, nargs="+", default=[16, 160])
    parser.add_argument("--channels", type=int, default=42)
    options = parser.parse_args()
    for builds in options.builds:
        measure(builds, options.channels)


if __name__ == "__main__":
    main()
