"""Loaded by every process of a test cluster. Its logical GPUs have no CUDA behind them, and this stands in for it."""

import os
import sys
from functools import partial
from pathlib import Path

# Ahead of the copy that Ray ships, whose kernels would have to be compiled first.
sys.path.insert(0, str(Path(__file__).parents[3]))

from rnbench.benchmark.execution import devices

NAME = "logical GPU, without CUDA"


def logical_gpus():
    """They train on the CPU, with the PyTorch operations that a GPU runs."""
    import ray

    if "rnbench.benchmark.execution.worker" in sys.modules:
        from rnbench.models.adapters import batched_training

        batched_training.Trainer = partial(batched_training.Trainer, compiled=False)
    node = ray.get_runtime_context().get_node_id()
    cards = ray.get_gpu_ids() or range(int(os.environ["LOGICAL_GPUS"]))
    return [devices.Device("cpu", NAME, 2**30, f"{node[:8]}/{card}") for card in cards]


if "LOGICAL_GPUS" in os.environ:
    devices.gpus = logical_gpus
