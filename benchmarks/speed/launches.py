"""Count the GPU operations in one training step of each network, and check that its Triton kernels compile well.

It needs Triton, but no GPU. The step runs on PyTorch's "meta" device, whose tensors have the shapes of the suites'
simulated data but no values. The kernels that it would launch are then compiled for two GPU architectures. The script
fails if a step has too many operations, or if a kernel spills registers to memory.

    python -m benchmarks.speed.launches [SUITE...]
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

MAX_OPERATIONS = 250  # in one step with the Triton kernels; every operation adds the overhead of a launch
ARCHITECTURES = (80, 90)  # CUDA compute capabilities: A100 and H100
WARP_SIZE = 32  # threads
GPU_BYTES = 2**36  # large, so that memory does not divide the fit batches
NETWORKS = ("lstm", "cnn-lstm", "afw-cnn", "afw-lstm", "cnn", "einn", "einn-fixed")


class OperationCounter(TorchDispatchMode):
    """Counts PyTorch's operations, except views and bare allocations, which launch nothing."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        launches_nothing = operation.is_view or re.search("empty|_unsafe_view", operation.__name__)
        if not launches_nothing:
            self.count += 1
        return operation(*arguments, **(options or {}))


def trace_step(trainer_class, fits, dataset):
    """Run one training step without computing anything.

    Returns:
        The number of device operations, and for each Triton launch among them a function that compiles its kernel.
    """
    launches = []

    def record_launch(kernel, *arguments, grid, warmup, **options):
        launches.append(partial(kernel.warmup, *arguments, grid=grid, **options))

    with mock.patch.object(triton.JITFunction, "run", record_launch):
        trainer, _ = sides.rnbench_trainer(fits, dataset, "meta", trainer_class)
        launches.clear()
        with OperationCounter() as counter:
            minibatch = trainer.all_rows[:, : trainer.settings.batch]  # indices of rows, [fits, batch]
            trainer.step(minibatch)
    return counter.count + len(launches), launches


def compile_kernels(launches, architecture):
    """Compile the launches with a mock driver that reports this architecture, and return the distinct kernels."""
    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", architecture, WARP_SIZE),
        get_current_device=lambda: architecture,
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(driver)
    kernels = [compile_kernel() for compile_kernel in launches]
    return {kernel.hash: kernel for kernel in kernels}.values()


def register_usage(kernel):
    """Return a thread's number of registers, and its bytes of stack, which is where registers spill."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    registers = int(re.search(r"REG:(\d+)", usage)[1])
    stack_bytes = int(re.search(r"STACK:(\d+)", usage)[1])
    return registers, stack_bytes


def count_operations(suites):
    """Return a table of the operations in a step with and without the Triton kernels, and all Triton launches."""
    counts = {}
    all_launches = []
    for suite in suites:
        plan = make_plan(suite, models=NETWORKS, protocol="grouped", splits=2)
        for fits, dataset in sides.fit_batches(plan, gpu_memory=[GPU_BYTES]):
            triton_count, launches = trace_step(TritonTrainer, fits, dataset)
            torch_count, _ = trace_step(Trainer, fits, dataset)
            counts[suite, fits[0].recipe.name] = {"torch": torch_count, "triton": triton_count}
            all_launches += launches
    return pd.DataFrame(counts).T.sort_index(), all_launches


def main():
    """Print the counts of operations and the kernels' use of registers."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", default=["afw", "einn"])
    counts, launches = count_operations(parser.parse_args().suites)
    print(f"Device operations in a step\n{counts}", flush=True)

    rows = []
    for architecture in ARCHITECTURES:
        for kernel in compile_kernels(launches, architecture):
            rows.append((kernel.name, f"sm_{architecture}", *register_usage(kernel)))
    usage = pd.DataFrame(rows, columns=["kernel", "card", "registers", "spilled bytes"])
    print(f"\nThe most that any size of each kernel uses\n{usage.groupby(['kernel', 'card']).max()}")
    if counts["triton"].max() > MAX_OPERATIONS or usage["spilled bytes"].any():
        sys.exit(f"A step has over {MAX_OPERATIONS} operations, or a kernel spills.")


if __name__ == "__main__":
    main()
