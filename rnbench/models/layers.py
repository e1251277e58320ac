"""Layers of the built-in networks that `torch.nn` does not have. Users may build their own networks from them too.

Like `nn.Conv1d`, every layer takes [batch, channels, lines], where a line is one frequency of a spectrum. The trainer
recognises these layers, so an `nn.Sequential` of them gets batched training, in which many copies train at once.

The names of their attributes are the keys of the weights in saved models, and must not change.

AFW is the adaptive feature weighting of "Research on Vehicle Road Noise Prediction Based on AFW-LSTM".
"""

from torch import Tensor, nn


class Gate(nn.Module):
    """Adaptive feature weighting: x * sigmoid(W x + b) at each line (the AFW paper's Eqs. 8 and 9).

    x is the vector of all channels at one line. The matrix W and the bias b are shared by all lines.

    Args:
        channels: The number of channels of the input and of the output.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(channels, channels)

    def weights(self, x: Tensor) -> Tensor:
        """Return the factor between 0 and 1 that each input value is multiplied by, [batch, channels, lines]."""
        factors: Tensor = self.linear(x.mT).sigmoid().mT
        return factors

    def forward(self, x: Tensor) -> Tensor:
        """Return the weighted input, [batch, channels, lines]."""
        return x * self.weights(x)


class DiagonalGate(nn.Module):
    """Adaptive feature weighting in which each channel is weighted by its own value alone: x * sigmoid(w * x + b).

    This is the AFW paper's Eq. 8 as it is printed. `Gate` follows the paper's text, which calls the weight a matrix.

    Args:
        channels: The number of channels of the input and of the output.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.own = nn.Conv1d(channels, channels, 1, groups=channels)  # one weight and one bias for each channel

    def weights(self, x: Tensor) -> Tensor:
        """Return the factor between 0 and 1 that each input value is multiplied by, [batch, channels, lines]."""
        factors: Tensor = self.own(x).sigmoid()
        return factors

    def forward(self, x: Tensor) -> Tensor:
        """Return the weighted input, [batch, channels, lines]."""
        return x * self.weights(x)


def gate_layers(gate: bool | str, channels: int) -> list[nn.Module]:
    """Return the layers that a model's setting `gate` asks for, to be put at the start of an `nn.Sequential`.

    Args:
        gate: "full" or True for a `Gate`, "diagonal" for a `DiagonalGate`, or False for no layer.
        channels: The number of input channels.
    """
    if gate not in ("full", "diagonal", True, False):
        raise ValueError("gate is full, diagonal or false")
    if not gate:
        return []
    if gate == "diagonal":
        return [DiagonalGate(channels)]
    return [Gate(channels)]


class LSTM(nn.Module):
    """A single-layer LSTM whose sequence is the lines, from the lowest frequency to the highest.

    Args:
        channels: The number of input channels.
        hidden: The number of hidden units.
    """

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(channels, hidden, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        """Return the hidden state at every line, [batch, hidden, lines]."""
        states: Tensor = self.lstm(x.mT)[0]
        return states.mT


class Readout(nn.Module):
    """An output layer that maps the channels of each line to the targets, with one linear map for all lines.

    Args:
        channels: The number of input channels.
        targets: The number of response channels to predict, such as microphones.
    """

    def __init__(self, channels: int, targets: int = 1) -> None:
        super().__init__()
        self.linear = nn.Linear(channels, targets)

    def forward(self, x: Tensor) -> Tensor:
        """Return the concatenated spectra of the targets, [batch, targets * lines]."""
        values: Tensor = self.linear(x.mT)
        return values.mT.flatten(1)


class Conv(nn.Module):
    """A convolution along the lines, zero-padded so that it keeps their number.

    Args:
        channels: The number of input channels.
        filters: The number of output channels.
        kernel: The width of the filters in lines. If it is even, the upper end gets one more zero than the lower.
    """

    def __init__(self, channels: int, filters: int, kernel: int) -> None:
        super().__init__()
        self.pad = nn.ZeroPad1d(((kernel - 1) // 2, kernel // 2))
        self.conv = nn.Conv1d(channels, filters, kernel)

    def forward(self, x: Tensor) -> Tensor:
        """Return the filtered input, [batch, filters, lines]."""
        features: Tensor = self.conv(self.pad(x))
        return features
