"""Explains why PyTorch cannot use a machine's NVIDIA GPUs, and what to do about it."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

_OLDEST_DRIVER = {"12": 525, "13": 580}  # for each major release of CUDA
_PCI = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_SMI_SECONDS = 20


def unsupported() -> str:
    """Names a GPU that PyTorch sees but has no kernels for, as it has none for a V100 under CUDA 13."""
    import torch

    # A kernel runs on the later cards of its own generation, and one for `compute_` on any later card.
    built = [arch.rstrip("af").partition("_") for arch in torch.cuda.get_arch_list()] if torch.version.cuda else []
    for card in map(torch.cuda.get_device_properties, range(torch.cuda.device_count() if built else 0)):
        earlier = [(kind, int(number)) for kind, _, number in built if int(number) <= 10 * card.major + card.minor]
        if not any(kind == "compute" or number // 10 == card.major for kind, number in earlier):
            return (
                f"PyTorch {torch.__version__} has no kernels for the {card.name} (compute capability "
                f"{card.major}.{card.minor}). Hide that card with CUDA_VISIBLE_DEVICES, or install a build that has: "
                f"{_install('126' if card.major < 10 else '130')}"
            )
    return ""


def cause() -> str:
    """Call it when PyTorch has no GPU to use. It is empty if there is none, or if the user has hidden them all."""
    import torch

    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    if reason := unsupported():
        return reason
    name, _, driver = _first_card().rpartition(", ")
    if not driver[:1].isdecimal():
        remedy = "Install the driver and reboot until `nvidia-smi` lists it; in a container, pass the GPU in."
        return f"This machine has an NVIDIA GPU, but no driver answers for it. {remedy}" if _on_the_bus() else ""
    version, build = int(driver.partition(".")[0]), f"PyTorch {torch.__version__}"
    if not torch.version.cuda:
        return (
            f"{build} is built without CUDA, so it cannot use the {name}. "
            f"Install a build that can: {_install('130' if version >= _OLDEST_DRIVER['13'] else '126')}"
        )
    if version < (oldest := _OLDEST_DRIVER.get(torch.version.cuda.partition(".")[0], 0)):
        other = f", or install an older CUDA's build: {_install('126')}" if version >= _OLDEST_DRIVER["12"] else "."
        return f"{build} needs NVIDIA's driver {oldest} or later, and the {name} has {driver}. Update it{other}"
    return (
        f"The driver lists the {name}, but {build} cannot start CUDA. Check CUDA_VISIBLE_DEVICES, and that "
        "LD_LIBRARY_PATH leads to the driver's libcuda (on GKE, /usr/local/nvidia/lib64)."
    )


def _install(cuda: str) -> str:
    import torch

    release = torch.__version__.partition("+")[0]
    return f"pip install torch=={release}+cu{cuda} --index-url https://download.pytorch.org/whl/cu{cuda}"


def _first_card() -> str:
    """The name and driver version that NVIDIA's own tool gives, which do not depend on PyTorch."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=_SMI_SECONDS).split("\n")[
            0
        ]
    except (OSError, subprocess.SubprocessError):
        return ""


def _on_the_bus() -> bool:
    """Linux lists a card whether or not it has a driver."""
    with suppress(OSError):
        kinds = [((each / "vendor").read_text().strip(), (each / "class").read_text()[:4]) for each in _PCI.iterdir()]
        return (_NVIDIA, _DISPLAY_CLASS) in kinds
    return False
