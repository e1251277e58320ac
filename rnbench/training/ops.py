"""The operations of stacked layers in plain PyTorch, for any device. Tensors are `[fits, batch, lines, channels]`."""

import torch
from torch import Tensor
from torch.nn import functional

from rnbench.training import masks
from rnbench.training.settings import BETA1, BETA2, EPSILON


class Ops:
    """What each operation means. `CpuOps` replaces them with compiled kernels."""

    def conv(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Keeps the number of lines. `weight` is `[fits, taps, channels, filters]`."""
        taps, lines = weight.shape[1], x.shape[2]
        if taps > 1:
            padded = functional.pad(x, (0, 0, (taps - 1) // 2, taps // 2))
            x = torch.cat([padded[:, :, tap : tap + lines] for tap in range(taps)], dim=-1)
        return torch.baddbmm(bias[:, None], x.flatten(1, 2), weight.flatten(1, 2)).view(*x.shape[:3], -1)

    def gate(self, x: Tensor, logits: Tensor) -> Tensor:
        """May overwrite `logits`."""
        return x * logits.sigmoid()

    def scan(self, gates: Tensor, weight: Tensor) -> Tensor:
        """An LSTM, given the inputs' share of its gates, which it may overwrite. `weight` is `[fits, H, 4 H]`."""
        state = cell = gates.new_zeros(*gates.shape[:2], weight.shape[1])
        states = []
        for share in gates.unbind(2):
            i, f, g, o = torch.baddbmm(share, state, weight).chunk(4, dim=-1)
            cell = torch.addcmul(f.sigmoid() * cell, i.sigmoid(), g.tanh())
            state = o.sigmoid() * cell.tanh()
            states.append(state)
        return torch.stack(states, dim=2)

    def relu_pool(self, x: Tensor) -> Tensor:
        first, second = x[:, :, : x.shape[2] // 2 * 2].unflatten(2, (-1, 2)).unbind(3)
        return torch.where(second > first, second, first).relu()

    def dropout(self, x: Tensor, streams: Tensor, threshold: int, gain: float) -> Tensor:
        kept = masks.keeps(streams[:, None], torch.arange(x[0].numel(), device=x.device), threshold)
        return x * (kept * gain).view(x.shape)

    def dense(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """`[fits, batch, inputs]` times `[fits, *inputs, outputs]`."""
        return torch.baddbmm(bias[:, None], x, weight.flatten(1, -2))

    def descend(self, weight: Tensor, moments: Tensor, rates: Tensor, tuning: Tensor) -> None:
        """One optimiser step, which uses up the gradient. `moments` is `[fits, 1 or 2, values]`.

        With one moment this is SGD and `tuning` its momentum; with two, Adam and its variance correction.
        """
        if weight.grad is None:
            return
        gradient, first, second = weight.grad.reshape(len(moments), -1), moments[:, 0], moments[:, -1]
        if moments.shape[1] == 1:
            change = first.mul_(tuning[:, None]).add_(gradient) * rates[:, None]
        else:
            second.mul_(BETA2).addcmul_(gradient, gradient.conj(), value=1 - BETA2)
            spread = second.sqrt().mul_(tuning[:, None]).add_(EPSILON)
            change = first.lerp_(gradient, 1 - BETA1).div(spread).mul_(rates[:, None])
        weight.sub_(change.view(weight.shape))
        weight.grad = None
