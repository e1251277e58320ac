"""Finds the CPU and the GPUs of the machine that this process runs on. PyTorch is imported only for GPUs."""

import gc
import platform
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rnbench.benchmark.execution import hidden_gpus
from rnbench.utils.digests import digest


@dataclass(frozen=True)
class Device:
    """A processor that can train a model.

    Attributes:
        kind: PyTorch's name for the type of device, "cpu" or "cuda".
        model: The product's name.
        memory: A GPU's memory in bytes. It is 0 for a CPU.
        serial: A hash that tells two GPUs of the same model apart. It is empty for a CPU.
    """

    kind: str
    model: str
    memory: int = 0
    serial: str = ""


@cache
def cpu() -> Device:
    """Return this machine's CPU."""
    cpu_info = Path("/proc/cpuinfo")
    if cpu_info.exists():
        for line in cpu_info.read_text().splitlines():
            if line.startswith("model name"):
                return Device("cpu", line.partition(":")[2].strip())
    return Device("cpu", platform.processor() or platform.machine())


def gpus() -> list[Device]:
    """Return the GPUs that PyTorch can use. A Ray worker sees only the GPU that was assigned to it."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # `hidden_gpus.diagnose` explains the same problems more clearly.
        usable = torch.cuda.is_available() and not hidden_gpus.unsupported_gpu_message()
    if not usable:
        return []
    properties = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    return [Device("cuda", gpu.name, gpu.total_memory, digest(gpu.uuid)) for gpu in properties]


def choose(on_gpu: bool) -> Device:
    """Return the device to train on.

    Raises:
        RuntimeError: A GPU is wanted and none is usable. Work for a GPU never falls back to the CPU.
    """
    if not on_gpu:
        return cpu()
    usable = gpus()
    if not usable:
        cause = hidden_gpus.diagnose()
        raise RuntimeError(f"this worker was given a GPU, but its PyTorch finds none. {cause}".strip())
    return usable[0]


def release(device: Device) -> None:
    """Free the GPU memory that training held. This raises if CUDA cannot recover, as after an illegal memory access."""
    if device.kind == "cuda":
        import torch

        gc.collect()
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


def node_id() -> str:
    """Return a short hash that tells machines apart without revealing their host names."""
    return digest(platform.node())[:8]
