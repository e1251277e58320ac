"""Check training on a GPU against the CPU, then time it against plain PyTorch on the same GPU.

The networks and the simulated data are those of `rnbench run all`. A few epochs are timed, and extrapolated to full
training. Plain PyTorch trains one fit in a process, so it gets the number of concurrent processes that suits it best.

A fit is one model on one train/test split, and a fit batch is the fits that rnbench trains at once. A training path is
the implementation that takes the steps, such as "triton with CUDA graphs".

    python -m benchmarks.speed.gpu

It needs neither Ray nor wandb. `--device cpu` tries out the script itself.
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

TOLERANCE = 1e-4  # the largest accepted difference between the devices' outputs, in scaled units
PRETEND_GPU_BYTES = 4 * 2**30  # sizes the fit batches under `--device cpu`


def largest_difference(fits, dataset, device):
    """Return the largest difference between the scaled outputs on the CPU and the device, after one epoch."""

    def outputs_on(device_name):
        trainer, _ = sides.rnbench_trainer(fits, dataset, device_name)
        trainer.train_epoch()
        return trainer.evaluate(trainer.all_rows).cpu()

    return (outputs_on("cpu") - outputs_on(device)).abs().max().item()


def differences_from_cpu(device, gpu_memory):
    """Return `largest_difference` for each of the six networks. An epoch has 21 steps."""
    plan = make_plan("einn", models=SIX, protocol="grouped", splits=2)
    return {
        fits[0].recipe.name: largest_difference(fits, dataset, device)
        for fits, dataset in sides.fit_batches(plan, gpu_memory=gpu_memory)
    }


def plain_epoch_seconds(workloads, device, barrier):
    """Time an epoch of each (fit, dataset) in one process. The barrier makes all processes time the same model."""
    torch.set_num_threads(1)
    seconds = []
    for fit, dataset in workloads:
        trainer, _ = sides.plain_trainer(fit, dataset, device)
        trainer.train_epoch()
        barrier.wait()
        seconds.append(sides.epoch_seconds(trainer, device))
    return seconds


def best_plain_epoch_seconds(workloads, device, process_counts):
    """Return the GPU's seconds per epoch of each (fit, dataset), with the number of processes that is best for it."""
    context = multiprocessing.get_context("spawn")
    seconds_by_count = []
    for count in process_counts:
        with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
            barrier = manager.Barrier(count)
            futures = [pool.submit(plain_epoch_seconds, workloads, device, barrier) for _ in range(count)]
            seconds = pd.DataFrame([future.result() for future in futures])  # [processes, workloads]
        epochs_per_second = (1 / seconds).sum()
        seconds_by_count.append(1 / epochs_per_second)
    return pd.concat(seconds_by_count, axis=1).min(axis=1).tolist()


def time_suite(suite, device, gpu_memory, process_counts):
    """Estimate the time for the full training of a suite's networks.

    Returns:
        A table of seconds by dataset and model, and the number of fits that took each of rnbench's training paths.
    """
    plan = make_plan(suite)
    # Refits are the final fits after a search for hyperparameters.
    fit_batches = list(sides.fit_batches(plan, plan.first_fits() + plan.refits(), gpu_memory))
    workloads = [(fits[0], dataset) for fits, dataset in fit_batches]
    plain_seconds = best_plain_epoch_seconds(workloads, device, process_counts)

    totals = defaultdict(lambda: pd.Series({"fits": 0.0, "plain s": 0.0, "rnbench s": 0.0}))
    fits_by_path = Counter()
    for (fits, dataset), plain_epoch in zip(fit_batches, plain_seconds, strict=True):
        recipe = fits[0].recipe
        epochs = recipe.settings.epochs
        trainer, _ = sides.rnbench_trainer(fits, dataset, device)
        # A short last minibatch comes once an epoch, so its CUDA graph takes several epochs to be captured.
        for _ in range(WARM_UP_STEPS):
            trainer.train_epoch()
        rnbench_epoch = sides.epoch_seconds(trainer, device)
        path = f"{trainer.path}, because {trainer.fallback}" if trainer.fallback else trainer.path
        fits_by_path[path] += len(fits)
        totals[dataset.name, recipe.name] += [len(fits), plain_epoch * len(fits) * epochs, rnbench_epoch * epochs]
    table = pd.DataFrame(totals).T
    table.loc[("together", ""), :] = table.sum()
    table["ratio"] = table["plain s"] / table["rnbench s"]
    return table, fits_by_path


def main():
    """Print the differences and the times. Fail if the device disagrees with the CPU."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--suite", default="all")
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 4, 8])
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device.")
    torch.set_num_threads(1)
    gpu_memory = [torch.cuda.get_device_properties(0).total_memory if on_gpu else PRETEND_GPU_BYTES]

    differences = differences_from_cpu(options.device, gpu_memory)
    print(f"Largest difference from the CPU's outputs\n{pd.Series(differences).to_string()}", flush=True)

    table, fits_by_path = time_suite(options.suite, options.device, gpu_memory, options.processes)
    device_name = torch.cuda.get_device_name() if on_gpu else "the CPU"
    print(f"\nFull training on {device_name}, from timed epochs")
    print(table.round(1))
    print(f"\nFits by training path\n{pd.Series(fits_by_path).to_string()}")
    if not all(difference <= TOLERANCE for difference in differences.values()):
        sys.exit(f"The device differs from the CPU by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
