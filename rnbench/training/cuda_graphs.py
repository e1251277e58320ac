"""Runs a training step as a CUDA graph.

The networks are so small that launching a step's GPU operations from Python can take longer than computing them. A CUDA
graph records ("captures") those operations once, and then replays all of them with a single launch.

A minibatch is a tensor of row indices [fits, batch], where a fit is one of the networks that train together.
"""

import gc
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rnbench.utils.errors import describe_error

# The number of ordinary steps before the capture. They do the one-off work, such as compiling, that a graph must omit.
WARM_UP_STEPS = 3
# The most characters of an error that a message quotes, so that it stays about two lines long.
_MAX_DESCRIPTION_LENGTH = 200


class GraphedStep:
    """Runs the training steps for minibatches of one size, by replaying a CUDA graph once it has captured one.

    Every call takes exactly one real step: the warm-up steps train, and the capture itself computes nothing. If the
    capture fails, the steps go on without a graph.

    The step function is passed to each call and is not stored. It is a method of the trainer, so storing it would make
    a reference cycle, and the graph would then be freed only when the garbage collector runs.

    Attributes:
        weights: The weights that a step updates.
        graph: The captured graph, or None if there is none yet or the capture failed.
        failure: Why the capture failed, in words for the user. It is empty otherwise.
    """

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self.weights = weights
        self.graph: torch.cuda.CUDAGraph | None = None
        self.failure = ""
        self._calls = 0
        # A stream is a queue of GPU operations. CUDA cannot capture the default stream, so this is a separate one.
        self._side_stream = torch.cuda.Stream()

    def __call__(self, step: Callable[[Tensor], None], minibatch: Tensor) -> None:
        """Take one training step, with the same effect as `step(minibatch)`."""
        self._calls += 1
        if self._calls <= WARM_UP_STEPS:
            self._warm_up(step, minibatch)
            return
        if self._calls == WARM_UP_STEPS + 1:
            self._capture(step, minibatch)
        if self.graph is None:
            step(minibatch)
        else:
            self._graph_input.copy_(minibatch)
            self.graph.replay()

    def _warm_up(self, step: Callable[[Tensor], None], minibatch: Tensor) -> None:
        """Take an ordinary step on the stream that the capture will use."""
        self._side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._side_stream):
            step(minibatch)
        torch.cuda.current_stream().wait_stream(self._side_stream)

    def _capture(self, step: Callable[[Tensor], None], minibatch: Tensor) -> None:
        """Record a step without running it, and set either `graph` or `failure`."""
        # A graph reads from fixed addresses, so each later minibatch is copied into this tensor.
        self._graph_input = minibatch.clone()
        graph = torch.cuda.CUDAGraph()
        # Destroying any other graph during a capture breaks it, and PyTorch does not guard against that.
        gc_was_enabled = gc.isenabled()
        gc.disable()
        try:
            # The outer context restores the stream even when ending a broken capture raises.
            with torch.cuda.stream(self._side_stream), torch.cuda.graph(graph, stream=self._side_stream):
                step(self._graph_input)
        except RuntimeError as error:
            self.failure = f"a CUDA graph could not be captured ({short_description(error)})"
            # The interrupted step may have left gradients behind, which the next step would add to.
            for weight in self.weights:
                weight.grad = None
        else:
            self.graph = graph
        finally:
            if gc_was_enabled:
                gc.enable()


def short_description(error: BaseException) -> str:
    """Return the type and the first sentence of an error. The messages of CUDA and of compilers can fill pages."""
    first_line = describe_error(error).splitlines()[0]
    first_sentence = first_line.split(". ")[0]
    return first_sentence[:_MAX_DESCRIPTION_LENGTH]
