"""Machines whose GPU cannot be used, with stand-ins for `nvidia-smi`, the PCI bus and PyTorch's view of CUDA."""

from types import SimpleNamespace

import pytest
import torch

from rnbench import InputError, Resources
from rnbench.benchmark.execution import hidden_gpus

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def build(smi="exit 9", cuda="13.0", capability=None, vendor="0x10de"):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{smi}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        (slot := tmp_path / "pci" / "0000:01:00.0").mkdir(parents=True)
        (slot / "vendor").write_text(f"{vendor}\n")
        (slot / "class").write_text("0x030200\n")
        monkeypatch.setattr(hidden_gpus, "_PCI_DEVICES", slot.parent)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        major, minor = capability or (0, 0)
        card = SimpleNamespace(name="Card", major=major, minor=minor, total_memory=16, uuid="u")
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capability))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: int(bool(capability)))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13 if capability else [])
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)

    return build


@pytest.mark.parametrize(
    ("state", "cause", "remedy"),
    [
        ({"smi": "echo 'RTX A2000, 581.15'", "cuda": None}, "without CUDA, so it cannot use the RTX A2000", "/cu130"),
        ({"smi": "echo 'RTX A2000, 553.62'", "cuda": None}, "without CUDA", "/cu126"),
        ({"smi": "echo 'A10G, 535.183.01'"}, "driver 580 or later, and the A10G has 535.183.01", "/cu126"),
        ({"smi": "echo 'T4, 470.82'"}, "driver 580 or later", "Update it."),
        ({"smi": "echo 'Card, 580.65'", "capability": (7, 0)}, "no kernels for the Card", "/cu126"),
        ({"smi": "echo 'L4, 580.65'"}, "cannot start CUDA", "LD_LIBRARY_PATH"),
        ({}, "no driver answers", "Install the driver"),
    ],
)
def test_a_hidden_gpu_is_refused_when_asked_for_and_else_reported(machine, caplog, state, cause, remedy):
    machine(**state)
    with pytest.raises(InputError, match=cause) as refusal:
        Resources(gpus=1).local_gpu_memory()
    assert remedy in str(refusal.value) and "fewer" not in str(refusal.value)
    assert Resources(gpus=0).local_gpu_memory() == [] and not caplog.text
    assert Resources().local_gpu_memory() == []
    assert all(words in caplog.text for words in (cause, remedy, "Training on the CPUs"))


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (13, 0)])
def test_a_card_that_the_kernels_run_on_is_used(machine, capability):
    machine(capability=capability)
    assert Resources().local_gpu_memory() == [16]


def test_nothing_is_said_without_an_nvidia_card(machine, caplog):
    machine(vendor="0x8086")
    assert Resources().local_gpu_memory() == [] and not caplog.text


def test_nothing_is_said_of_cards_that_the_user_has_hidden(machine, caplog, monkeypatch):
    machine(smi="echo 'L4, 580.65'")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert Resources().local_gpu_memory() == [] and not caplog.text
