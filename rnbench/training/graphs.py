"""Replays a training step as a CUDA graph, so that the host launches one thing where it launched thousands."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from rnbench.errors import describe

WARM_UP_STEPS = 3


class Replayed:
    """A step for batches of one size. The warm-up steps are real ones, and capturing runs nothing."""

    def __init__(self, step: Callable[[Tensor], None], discard_gradients: Callable[[], None]) -> None:
        self.step, self.discard_gradients = step, discard_gradients
        self.calls = 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.stream = torch.cuda.Stream()

    def __call__(self, batch: Tensor) -> None:
        self.calls += 1
        if self.calls == WARM_UP_STEPS + 1:
            self._capture(batch)
        if self.graph is not None:
            self.batch.copy_(batch)
            self.graph.replay()
        elif self.calls <= WARM_UP_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.step(batch)
            torch.cuda.current_stream().wait_stream(self.stream)
        else:
            self.step(batch)

    def _capture(self, batch: Tensor) -> None:
        self.batch, graph = batch.clone(), torch.cuda.CUDAGraph()
        try:
            # The outer context restores the stream even when ending a broken capture raises.
            with torch.cuda.stream(self.stream), torch.cuda.graph(graph, stream=self.stream):
                self.step(self.batch)
        except RuntimeError as error:
            self.discard_gradients()
            warnings.warn(f"Training without CUDA graphs, which is slower: {describe(error)}", stacklevel=1)
        else:
            self.graph = graph
