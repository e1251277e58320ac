"""The layers that `torch.nn` lacks. Like `nn.Conv1d`, they take `[batch, channels, lines]`."""

from torch import Tensor, nn


class Gate(nn.Module):
    """Adaptive feature weighting (AFW): `x * sigmoid(W x + b)` at each line."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(channels, channels)

    def weights(self, x: Tensor) -> Tensor:
        opening: Tensor = self.linear(x.mT).sigmoid().mT
        return opening

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weights(x)


class DiagonalGate(nn.Module):
    """The AFW paper's Eq. 8 as it is printed: each channel is gated by its own value alone."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.own = nn.Conv1d(channels, channels, 1, groups=channels)

    def weights(self, x: Tensor) -> Tensor:
        opening: Tensor = self.own(x).sigmoid()
        return opening

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weights(x)


def gates(gate: bool | str, channels: int) -> list[nn.Module]:
    """The layers that a model's setting `gate` stands for: one, or none."""
    if gate not in ("full", "diagonal", True, False):
        raise ValueError("gate is full, diagonal or false")
    return [DiagonalGate(channels) if gate == "diagonal" else Gate(channels)] if gate else []


class LSTM(nn.Module):
    """An LSTM that runs from the lowest line to the highest: `[batch, hidden, lines]` out."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(channels, hidden, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        states: Tensor = self.lstm(x.mT)[0]
        return states.mT


class Readout(nn.Module):
    """One linear map to a value for each target, shared by all lines: `[batch, targets * lines]` out."""

    def __init__(self, channels: int, targets: int = 1) -> None:
        super().__init__()
        self.linear = nn.Linear(channels, targets)

    def forward(self, x: Tensor) -> Tensor:
        values: Tensor = self.linear(x.mT)
        return values.mT.flatten(1)


class Conv(nn.Module):
    """A convolution that keeps the number of lines. An even kernel takes its extra zero at the upper end."""

    def __init__(self, channels: int, filters: int, kernel: int) -> None:
        super().__init__()
        self.pad = nn.ZeroPad1d(((kernel - 1) // 2, kernel // 2))
        self.conv = nn.Conv1d(channels, filters, kernel)

    def forward(self, x: Tensor) -> Tensor:
        features: Tensor = self.conv(self.pad(x))
        return features
