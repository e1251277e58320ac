"""The processors of the machine that this runs on."""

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
    """`kind` is PyTorch's name for it. `serial` tells two cards of one model apart."""

    kind: str
    model: str
    memory: int = 0
    serial: str = ""


@cache
def cpu() -> Device:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return Device("cpu", models[0] if models else platform.processor() or platform.machine())


def gpus() -> list[Device]:
    """Those that PyTorch can use. In a worker, Ray has hidden all but its own."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # `hidden_gpus.cause` says it more plainly
        usable = torch.cuda.is_available() and not hidden_gpus.unsupported()
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count() if usable else 0))
    return [Device("cuda", card.name, card.total_memory, digest(card.uuid)) for card in cards]


def choose(on_gpu: bool) -> Device:
    """A job that was meant for a GPU never falls back to the CPU."""
    if not on_gpu:
        return cpu()
    if not (found := gpus()):
        raise RuntimeError(f"this worker was given a GPU, but its PyTorch finds none. {hidden_gpus.cause()}".strip())
    return found[0]


def release(device: Device) -> None:
    """Frees what a stack held. Raises if CUDA is broken for good, as after an illegal memory access."""
    if device.kind == "cuda":
        import torch

        gc.collect()
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


def node() -> str:
    """Tells machines apart without naming them."""
    return digest(platform.node())[:8]
