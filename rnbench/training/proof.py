"""Lets the Triton kernels train a fit only once they have matched plain PyTorch on this kind of card."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

import torch

from rnbench.registry import Component
from rnbench.training.graphs import first_line
from rnbench.training.stack import Stack, stacked_layout
from rnbench.training.trainer import Member, Trainer

# The paths may differ by this share of what a step changes, and by the rounding of the values themselves.
TOLERANCE, ROUNDING = 2e-3, 1e-6

# For each kind of card and of step that this process has tried: what was wrong, or nothing.
_faults: dict[str, str] = {}


class FusedTrainer(Trainer):
    """Uses the Triton kernels untested. Results come from `proven_trainer`."""

    def _stack_class(self, compiled: bool) -> type[Stack]:
        from rnbench.training.backends.triton.stack import FusedStack

        return FusedStack


def proven_trainer(members: Sequence[Member], loss: Component, device: str) -> Trainer:
    """The fused trainer if Triton is installed and its step is right. Otherwise the plain one, which knows why."""
    first = members[0]
    if not find_spec("triton") or not stacked_layout(first.network.module, *first.train.X.shape[1:]):
        return Trainer(members, loss, device, compiled=False)
    card = torch.cuda.get_device_name() if device == "cuda" else device
    shared = first.settings.model_dump(include={"batch", "optimizer", "loss"})
    decaying = {member.settings.optimizer: member for member in members if member.settings.decay}
    kind = repr((card, first.network.module, first.train.X.shape, shared, sorted(decaying)))
    if kind not in _faults:
        _faults[kind] = _fault([*members[:2], *decaying.values()], loss, device)
    if not _faults[kind]:
        return FusedTrainer(members, loss, device)
    trainer = Trainer(members, loss, device, compiled=False)
    trainer.kernel_fault = _faults[kind]
    return trainer


def _fault(members: Sequence[Member], loss: Component, device: str) -> str:
    """Take a full batch and the last one by both paths, each time from one state. Stacks train copies of weights."""
    # A fit's own learning rate may make it diverge, which would say nothing of the kernels.
    short = {"lr": 1e-3, "epochs": 3}
    members = [replace(each, settings=each.settings.model_copy(update=short), stopping=None) for each in members]
    plain = Trainer(members, loss, device, compiled=False)
    every = plain.all_rows.split(plain.settings.batch, dim=1)
    batches = every[0], every[-1]
    plain.step(batches[0])
    # Adam would turn a gradient that is mere rounding into a full step, unless it has some variance to divide by.
    for moments in plain.optimizer.moments.values():
        moments[:, 1:] += moments[:, 1:].mean(2, keepdim=True)
    states = [plain.state_dict()]
    for batch in batches:
        plain.step(batch)
        states.append(plain.state_dict())
    try:
        fused = FusedTrainer(members, loss, device)
        for batch, before, expected in zip(batches, states, states[1:], strict=False):
            fused.load_state_dict(before)
            fused.step(batch)
            if not all(_close(found, expected[name], before[name]) for name, found in fused.state_dict().items()):
                return "the Triton kernels differed from plain PyTorch"
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        return f"the Triton kernels could not run ({first_line(error)})"
    return ""


def _close(found: torch.Tensor, expected: torch.Tensor, before: torch.Tensor) -> bool:
    error, change, size = (values.double().norm() for values in (found - expected, expected - before, expected))
    return bool(error <= TOLERANCE * change + ROUNDING * size)
