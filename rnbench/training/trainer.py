"""The one training loop."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rnbench.data import Array, Dataset
from rnbench.registry import Component
from rnbench.training.graphs import Replayed
from rnbench.training.losses import Targets, make_loss
from rnbench.training.modules import Mapped, Single
from rnbench.training.networks import ScaledNetwork, seeded
from rnbench.training.optimizer import Optimizer
from rnbench.training.settings import Settings
from rnbench.training.stack import Stack, stacked_layout
from rnbench.training.stages import Context
from rnbench.training.stopping import Stopper
from rnbench.utils.digests import derive


@dataclass(frozen=True)
class Member:
    """One fit of a stack: an untrained network, the rows that it learns from, and any that say when to stop."""

    network: ScaledNetwork
    train: Dataset
    settings: Settings
    seed: int
    stopping: Dataset | None = None


def batch_order(seed: int, epoch: int, rows: int) -> Array:
    return np.random.default_rng([seed, epoch]).permutation(rows)


class Trainer:
    """Trains fits that share an architecture, loss, optimiser, and counts of rows, batch and epochs."""

    def __init__(self, members: Sequence[Member], loss: Component, device: str = "cpu", compiled: bool = True) -> None:
        """A GPU runs plain PyTorch operations, as does a CPU without `compiled`. `proof.py` adds a GPU's kernels."""
        self.device, self.settings = torch.device(device), members[0].settings
        self.seeds = [member.seed for member in members]
        self.rows = len(members[0].train.X)
        self.context = Context(
            seeds=torch.tensor([derive(seed, "dropout") >> 1 for seed in self.seeds], device=device),
            step=torch.zeros(1, dtype=torch.int64, device=device),
        )
        self.network = self._network(members, compiled and self.device.type == "cpu")
        self.X = self._inputs(members, [member.train for member in members])
        self.loss = make_loss(loss, self.settings.loss.options, self._targets(members), self.network.einn_kernel)
        self.optimizer = Optimizer(self.network.weights, [m.settings for m in members], self.rows, self.context.step)
        self.all_rows = torch.arange(len(members) * self.rows, device=device).view(len(members), self.rows)
        self.totals = torch.zeros(len(members), 1 + len(self.loss.records), device=device)
        self.history = self.totals.new_zeros(self.settings.epochs, *self.totals.shape)
        self.epoch = 0
        self.kernel_fault = ""  # why faster kernels were turned down
        # A graph for each size of batch.
        replay = self.device.type == "cuda" and self.network.capturable and self.loss.capturable
        sizes = {batch.shape[1] for batch in self.all_rows.split(self.settings.batch, dim=1)}
        self.replays = {size: Replayed(self.network.weights) for size in sizes if replay}
        self.stopper = None
        if stopping := [member.stopping for member in members if member.stopping is not None]:
            networks, patience = [m.network for m in members], [m.settings.early_stopping for m in members]
            self.stopper = Stopper(stopping, networks, patience, self.network.state())
            self.stopping_X = self._inputs(members, self.stopper.samples)
        if self.loss.needs_start:
            self.loss.start(self.evaluate(self.all_rows), self.all_rows)

    @property
    def path(self) -> str:
        """How the steps have run: the backend, and whether CUDA graphs replayed them."""
        graphs = [replay.graph is not None for replay in self.replays.values()]
        return self.network.path + (" with CUDA graphs" if graphs and all(graphs) else "")

    @property
    def fallback(self) -> str:
        """Why that path is slower than it should be, if it is."""
        reasons = [self.kernel_fault, *(replay.failure for replay in self.replays.values())]
        return ", and ".join(dict.fromkeys(filter(None, reasons)))

    @property
    def finished(self) -> bool:
        return self.epoch == self.settings.epochs or (self.stopper is not None and self.stopper.all_done(self.epoch))

    @property
    def kept_epochs(self) -> list[int]:
        """For each fit, the epochs behind the weights that `unstack` gives it."""
        return self.stopper.kept_epochs.tolist() if self.stopper else [self.epoch] * len(self.seeds)

    def step(self, batch: Tensor) -> None:
        """One optimiser step for every fit, on the rows `batch[fits, batch]`."""
        prediction = self.network(self.X, batch)
        values, slope = self.loss.with_slope(prediction.detach(), batch)
        self.network.backward(prediction, slope)
        self.network.descend(self.optimizer)
        self.context.step += 1
        self.totals.add_(values, alpha=batch.shape[1] / self.rows)

    def train_epoch(self) -> None:
        order = torch.from_numpy(np.stack([batch_order(seed, self.epoch, self.rows) for seed in self.seeds]))
        if self.device.type == "cuda":
            order = order.pin_memory().to(self.device, non_blocking=True)
        self.totals.zero_()
        # For the random layers of a network that is not stacked.
        generators = seeded(derive(self.seeds[0], self.epoch), None if self.network.capturable else self.device)
        # A fit that diverges is reported by its NaNs, not by NumPy's warnings.
        with generators, np.errstate(all="ignore"):
            for batch in self.all_rows.gather(1, order).split(self.settings.batch, dim=1):
                if self.replays:
                    self.replays[batch.shape[1]](self.step, batch)
                else:
                    self.step(batch)
        self.history[self.epoch] = self.totals
        self.epoch += 1
        if self.stopper:
            self.stopper.note(self.epoch, self._stopping_errors(self.stopper))

    @torch.no_grad()
    def evaluate(self, rows: Tensor, X: Tensor | None = None) -> Tensor:
        """Scaled predictions without dropout, for rows of `X` or else for training rows."""
        self.context.training = False
        batches = [self.network(self.X if X is None else X, batch) for batch in rows.split(self.settings.batch, dim=1)]
        self.context.training = True
        return torch.cat(batches, dim=1)

    def curves(self) -> list[dict[str, Array]]:
        """For each fit, the loss and its records, averaged over each of its `kept_epochs`."""
        history = zip(self.history.permute(1, 2, 0).cpu().numpy(), self.kept_epochs, strict=True)
        return [dict(zip(("loss", *self.loss.records), fit[:, :epochs], strict=True)) for fit, epochs in history]

    def unstack(self) -> None:
        """Give each member's module its trained weights: the last, or with early stopping the best."""
        if self.stopper:
            self.stopper.restore()
        self.network.unstack()

    def state_dict(self) -> dict[str, Tensor]:
        """All that a new trainer of the same members needs to carry on exactly from here."""
        return {
            str(index): tensor.detach().to("cpu", copy=True).contiguous() for index, tensor in enumerate(self._state())
        }

    @torch.no_grad()
    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for index, tensor in enumerate(self._state()):
            tensor.copy_(state[str(index)])
        self.epoch = int(self.context.step) * self.settings.epochs // self.settings.steps(self.rows)

    def _stopping_errors(self, stopper: Stopper) -> Tensor:
        with np.errstate(all="ignore"):
            return stopper.errors(self.evaluate(stopper.rows, self.stopping_X))

    def _inputs(self, members: Sequence[Member], rows: Sequence[Dataset]) -> Tensor:
        scaled = (member.network.x_scaler.apply(own.X) for member, own in zip(members, rows, strict=True))
        return torch.stack([self.network.arrange(torch.from_numpy(X)) for X in scaled]).contiguous().to(self.device)

    def _network(self, members: Sequence[Member], compiled: bool) -> Stack | Single:
        modules = [member.network.module for member in members]
        if layout := stacked_layout(modules[0], *members[0].train.X.shape[1:]):
            return self._stack_class(compiled)(modules, layout, self.context)
        if len(members) > 1:
            return Mapped(modules, self.context)
        if compiled:
            from rnbench.training.backends.numba.stack import CompiledSingle

            return CompiledSingle(modules[0], self.context)
        return Single(modules[0], self.context)

    def _stack_class(self, compiled: bool) -> type[Stack]:
        if compiled:
            from rnbench.training.backends.numba.stack import CompiledStack

            return CompiledStack
        return Stack

    def _state(self) -> list[Tensor]:
        return [
            self.context.step,
            self.history,
            self.totals,
            *self.network.state(),
            *self.optimizer.moments.values(),
            *self.loss.state(),
            *(self.stopper.state() if self.stopper else []),
        ]

    def _targets(self, members: Sequence[Member]) -> Targets:
        own = np.stack([member.train.Y.reshape(self.rows, -1) for member in members])
        scalers = [member.network.y_scaler for member in members]
        scaled = torch.from_numpy(np.stack([scaler.apply(y) for scaler, y in zip(scalers, own, strict=True)]))
        low, span = (np.stack([getattr(scaler, name) for scaler in scalers])[:, None] for name in ("low", "span"))
        return Targets(scaled.to(self.device), own, low, span, len(members[0].train.targets))
