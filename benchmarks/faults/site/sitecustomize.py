"""Imitate GPUs on the CPU, in a test cluster whose GPUs exist only in Ray's bookkeeping.

nodes.py puts this folder on PYTHONPATH, so Python imports this file at the start of every process of the cluster. The
variable LOGICAL_GPUS gives the node's number of GPUs. Without it, nothing is imitated.
"""

import os
import sys
from functools import partial
from pathlib import Path

# Import rnbench from the checkout. The copy that Ray ships would have to compile its kernels first.
sys.path.insert(0, str(Path(__file__).parents[3]))

from rnbench.benchmark.execution import devices

DEVICE_NAME = "logical GPU, without CUDA"
DEVICE_BYTES = 2**30


def logical_gpus():
    """List this process's imitated GPUs. They train on the CPU, with the PyTorch operations that a GPU would run."""
    import ray

    is_worker = "rnbench.benchmark.execution.worker" in sys.modules
    if is_worker:
        from rnbench.models.adapters import batched_training

        batched_training.Trainer = partial(batched_training.Trainer, compiled=False)
    node_id = ray.get_runtime_context().get_node_id()
    # A process that Ray has assigned no GPUs lists all those of its node.
    gpu_ids = ray.get_gpu_ids() or range(int(os.environ["LOGICAL_GPUS"]))
    return [devices.Device("cpu", DEVICE_NAME, DEVICE_BYTES, f"{node_id[:8]}/{gpu_id}") for gpu_id in gpu_ids]


if "LOGICAL_GPUS" in os.environ:
    devices.gpus = logical_gpus
