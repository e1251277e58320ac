"""Checks CUDA against the CPU, then times the networks of `rnbench run all` beside plain PyTorch on the same card.

`python -m benchmarks.speed.gpu` needs neither Ray nor wandb. `--device cpu` tries out the script itself.
"""

import argparse
import multiprocessing
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
import torch

from benchmarks.speed import sides
from benchmarks.speed.baseline import SIX
from rnbench.benchmark.planning.plan import make_plan
from rnbench.training.cuda_graphs import WARM_UP_STEPS

TOLERANCE = 1e-4


def largest_difference(fits, dataset, device):
    """Between the scaled outputs on the CPU and on the device, after one epoch of 21 steps."""
    outputs = []
    for where in ("cpu", device):
        trainer, _ = sides.stacked(fits, dataset, where)
        trainer.train_epoch()
        outputs.append(trainer.evaluate(trainer.all_rows).cpu())
    return (outputs[0] - outputs[1]).abs().max().item()


def plain_epochs(work, device, barrier):
    """One of the processes that share the card. All time the same model at the same moment."""
    torch.set_num_threads(1)
    times = []
    for fit, dataset in work:
        side, _ = sides.plain(fit, dataset, device)
        side.train_epoch()
        barrier.wait()
        times.append(sides.epoch_seconds(side, device))
    return times


def best_plain_epochs(work, device, process_counts):
    """The card's time for one epoch of each piece of work, under the best number of processes for it."""
    context, found = multiprocessing.get_context("spawn"), []
    for count in process_counts:
        with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
            barrier = manager.Barrier(count)
            runs = [pool.submit(plain_epochs, work, device, barrier) for _ in range(count)]
            found.append(1 / (1 / pd.DataFrame([run.result() for run in runs])).sum())
    return pd.concat(found, axis=1).min(axis=1).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--suite", default="all")
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 4, 8])
    arguments = parser.parse_args()
    device = arguments.device
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device.")
    torch.set_num_threads(1)

    cards = [torch.cuda.get_device_properties(0).total_memory if device == "cuda" else 4 * 2**30]
    check = make_plan("einn", models=SIX, protocol="grouped", splits=2)
    differences = {
        fits[0].recipe.name: largest_difference(fits, data, device) for fits, data in sides.stacks(check, cards=cards)
    }
    print(f"Largest difference from the CPU's outputs\n{pd.Series(differences).to_string()}", flush=True)

    plan = make_plan(arguments.suite)
    stacks = list(sides.stacks(plan, plan.first_fits() + plan.refits(), cards=cards))
    theirs = best_plain_epochs([(fits[0], data) for fits, data in stacks], device, arguments.processes)
    seconds = defaultdict(lambda: pd.Series({"fits": 0.0, "plain s": 0.0, "rnbench s": 0.0}))
    paths = Counter()
    for (fits, data), plain in zip(stacks, theirs, strict=True):
        recipe, (trainer, _) = fits[0].recipe, sides.stacked(fits, data, device)
        # A short last batch comes once an epoch, so its graph takes some epochs to be captured.
        for _ in range(WARM_UP_STEPS):
            trainer.train_epoch()
        ours = sides.epoch_seconds(trainer, device)
        paths[", because ".join(filter(None, (trainer.path, trainer.fallback)))] += len(fits)
        seconds[data.name, recipe.name] += [
            len(fits),
            plain * len(fits) * recipe.settings.epochs,
            ours * recipe.settings.epochs,
        ]
    table = pd.DataFrame(seconds).T
    table.loc[("together", ""), :] = table.sum()
    name = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    print(f"\nFull training on {name}, from timed epochs")
    print(table.assign(ratio=table["plain s"] / table["rnbench s"]).round(1))
    print(f"\nFits by training path\n{pd.Series(paths).to_string()}")
    if not all(difference <= TOLERANCE for difference in differences.values()):
        sys.exit(f"The device differs from the CPU by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
