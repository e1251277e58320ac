"""Counts the device operations of a training step, and compiles its Triton kernels. It needs Triton, but no GPU.

`python -m benchmarks.speed.launches` fails if a step has too many operations, or a kernel spills registers.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pandas as pd
import triton
from torch.utils._python_dispatch import TorchDispatchMode
from triton.backends.compiler import GPUTarget

from benchmarks.speed import sides
from rnbench.benchmark.planning.plan import make_plan
from rnbench.training.kernel_validation import TritonTrainer
from rnbench.training.trainer import Trainer

MOST_OPERATIONS, ARCHITECTURES = 250, (80, 90)
NETWORKS = ("lstm", "cnn-lstm", "afw-cnn", "afw-lstm", "cnn", "einn", "einn-fixed")


class Counter(TorchDispatchMode):
    """Counts PyTorch's operations, except views and bare allocations, which launch nothing."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.count += not (operation.is_view or re.search("empty|_unsafe_view", operation.__name__))
        return operation(*arguments, **(options or {}))


def step_of(kind, fits, dataset):
    """The number of operations in a step on tensors without values, and the Triton launches among them."""
    launches = []

    def note(kernel, *arguments, grid, warmup, **options):
        launches.append(partial(kernel.warmup, *arguments, grid=grid, **options))

    with mock.patch.object(triton.JITFunction, "run", note):
        trainer, _ = sides.stacked(fits, dataset, "meta", kind)
        launches.clear()
        with Counter() as counter:
            trainer.step(trainer.all_rows[:, : trainer.settings.batch])
    return counter.count + len(launches), launches


def compiled(launches, architecture):
    """The distinct kernels that Triton makes of these launches, when its driver reports such a card."""
    card = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
        get_current_device=lambda: architecture,
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(card)
    return {kernel.hash: kernel for kernel in (launch() for launch in launches)}.values()


def resources(kernel):
    """A thread's registers, and its bytes of stack, which is where registers spill."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return tuple(int(re.search(rf"{name}:(\d+)", usage)[1]) for name in ("REG", "STACK"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["afw", "einn"])
    counts, launches = {}, []
    for suite in parser.parse_args().suites:
        plan = make_plan(suite, models=NETWORKS, protocol="grouped", splits=2)
        for fits, dataset in sides.stacks(plan, cards=[2**36]):
            fused, own = step_of(TritonTrainer, fits, dataset)
            counts[suite, fits[0].recipe.name] = {"torch": step_of(Trainer, fits, dataset)[0], "triton": fused}
            launches += own
    counts = pd.DataFrame(counts).T.sort_index()
    print(f"Device operations in a step\n{counts}", flush=True)
    usage = pd.DataFrame(
        [(each.name, f"sm_{sm}", *resources(each)) for sm in ARCHITECTURES for each in compiled(launches, sm)],
        columns=["kernel", "card", "registers", "spilled bytes"],
    )
    print(f"\nThe most that any size of each kernel uses\n{usage.groupby(['kernel', 'card']).max()}")
    if counts["triton"].max() > MOST_OPERATIONS or usage["spilled bytes"].any():
        sys.exit(f"A step has over {MOST_OPERATIONS} operations, or a kernel spills.")


if __name__ == "__main__":
    main()
