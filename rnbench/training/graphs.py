"""Replays a training step as a CUDA graph, so that the host launches one thing where it launched many."""

import gc
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rnbench.utils.errors import describe

WARM_UP_STEPS = 3


class Replayed:
    """Takes steps on batches of one size. The warm-up steps are real ones, and capturing runs nothing.

    It keeps no reference to the step, since a cycle with its trainer would leave the graph to the garbage collector.
    """

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self.weights, self.calls = weights, 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.failure = ""  # why there is no graph
        self.stream = torch.cuda.Stream()

    def __call__(self, step: Callable[[Tensor], None], batch: Tensor) -> None:
        self.calls += 1
        if self.calls == WARM_UP_STEPS + 1:
            self._capture(step, batch)
        if self.graph is not None:
            self.batch.copy_(batch)
            self.graph.replay()
        elif self.calls <= WARM_UP_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                step(batch)
            torch.cuda.current_stream().wait_stream(self.stream)
        else:
            step(batch)

    def _capture(self, step: Callable[[Tensor], None], batch: Tensor) -> None:
        self.batch, graph, collecting = batch.clone(), torch.cuda.CUDAGraph(), gc.isenabled()
        # Destroying any other graph during a capture breaks it, and PyTorch does not guard against that.
        gc.disable()
        try:
            # The outer context restores the stream even when ending a broken capture raises.
            with torch.cuda.stream(self.stream), torch.cuda.graph(graph, stream=self.stream):
                step(self.batch)
        except RuntimeError as error:
            self.failure = f"a CUDA graph could not be captured ({first_line(error)})"
            for weight in self.weights:
                weight.grad = None
        else:
            self.graph = graph
        finally:
            if collecting:
                gc.enable()


def first_line(error: BaseException) -> str:
    """The start of an error's description. Those of CUDA and of compilers run on for pages."""
    return describe(error).splitlines()[0].split(". ")[0][:200]
