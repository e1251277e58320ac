"""Explains why PyTorch cannot use a machine's NVIDIA GPUs, and what the user can do about it."""

import os
import subprocess
from pathlib import Path

# The oldest NVIDIA driver that each major release of CUDA runs on.
_OLDEST_DRIVER = {"12": 525, "13": 580}
# Where Linux lists the devices on the PCI bus.
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR_ID = "0x10de"
# The start of the PCI class code of display controllers, which include all GPUs.
_DISPLAY_CLASS = "0x03"
# How long `nvidia-smi` may take. It must allow for a slow driver, and still end if the driver hangs.
_NVIDIA_SMI_SECONDS = 20


def unsupported_gpu_message() -> str:
    """Describe a GPU that PyTorch sees but has no kernels for, such as a V100 under CUDA 13. Return "" if none."""
    import torch

    architectures = torch.cuda.get_arch_list() if torch.version.cuda else []
    if not architectures:
        return ""
    for index in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(index)
        if not any(_runs_on(architecture, gpu.major, gpu.minor) for architecture in architectures):
            # An older GPU is sent to the build for CUDA 12.6, and a newer one to that for CUDA 13.0.
            command = _install_command("126" if gpu.major < 10 else "130")
            return (
                f"PyTorch {torch.__version__} has no kernels for the {gpu.name} (compute capability "
                f"{gpu.major}.{gpu.minor}). Hide that card with CUDA_VISIBLE_DEVICES, or install a build that has: "
                f"{command}"
            )
    return ""


def diagnose() -> str:
    """Explain why PyTorch has no GPU to use. Return "" if the machine has none, or the user has hidden them all."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    unsupported = unsupported_gpu_message()
    if unsupported:
        return unsupported
    gpu_name, _, driver = _query_first_gpu().rpartition(", ")
    if driver[:1].isdecimal():  # `nvidia-smi` has answered with a version number.
        return _diagnose_driver(gpu_name, driver)
    if _has_nvidia_gpu_on_pci_bus():
        return (
            "This machine has an NVIDIA GPU, but no driver answers for it. "
            "Install the driver and reboot until `nvidia-smi` lists it; in a container, pass the GPU in."
        )
    return ""


def _diagnose_driver(gpu_name: str, driver: str) -> str:
    """Explain why PyTorch cannot use a GPU that the driver lists. `driver` is its version, such as "535.183.01"."""
    import torch

    driver_major = int(driver.partition(".")[0])
    pytorch = f"PyTorch {torch.__version__}"
    if not torch.version.cuda:
        command = _install_command("130" if driver_major >= _OLDEST_DRIVER["13"] else "126")
        return f"{pytorch} is built without CUDA, so it cannot use the {gpu_name}. Install a build that can: {command}"
    oldest = _OLDEST_DRIVER.get(torch.version.cuda.partition(".")[0], 0)
    if driver_major < oldest:
        message = f"{pytorch} needs NVIDIA's driver {oldest} or later, and the {gpu_name} has {driver}. Update it"
        if driver_major >= _OLDEST_DRIVER["12"]:
            return f"{message}, or install an older CUDA's build: {_install_command('126')}"
        return f"{message}."
    return (
        f"The driver lists the {gpu_name}, but {pytorch} cannot start CUDA. Check CUDA_VISIBLE_DEVICES, and that "
        "LD_LIBRARY_PATH leads to the driver's libcuda (on GKE, /usr/local/nvidia/lib64)."
    )


def _runs_on(architecture: str, major: int, minor: int) -> bool:
    """Say whether kernels for an architecture, such as "sm_86", run on a GPU of compute capability major.minor.

    Kernels for `sm_` run on the same or a later GPU of one generation. Those for `compute_` run on any later GPU.
    """
    # A suffix, as in "sm_90a", is ignored. The number is 10 * major + minor.
    kind, _, number = architecture.rstrip("af").partition("_")
    capability = int(number)
    if capability > 10 * major + minor:
        return False
    return kind == "compute" or capability // 10 == major


def _install_command(cuda: str) -> str:
    """Return the command that installs this release of PyTorch for a CUDA version, such as "126" for 12.6."""
    import torch

    release = torch.__version__.partition("+")[0]
    return f"pip install torch=={release}+cu{cuda} --index-url https://download.pytorch.org/whl/cu{cuda}"


def _query_first_gpu() -> str:
    """Return "NAME, DRIVER VERSION" from `nvidia-smi`, which does not depend on PyTorch, or "" if that fails."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        output = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=_NVIDIA_SMI_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return ""
    return output.partition("\n")[0]


def _has_nvidia_gpu_on_pci_bus() -> bool:
    """Look for a GPU in Linux's list of PCI devices, which includes those without a driver."""
    try:
        for device in _PCI_DEVICES.iterdir():
            is_nvidia = (device / "vendor").read_text().strip() == _NVIDIA_VENDOR_ID
            if is_nvidia and (device / "class").read_text().startswith(_DISPLAY_CLASS):
                return True
    except OSError:
        return False
    return False
