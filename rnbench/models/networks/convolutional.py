"""The convolutional models: `[batch, channels, lines] -> [batch, targets * lines]`."""

from torch import nn

from rnbench.models.layers import Conv, gates
from rnbench.utils.errors import ModelError


def cnn(channels: int, lines: int, targets: int = 1, *, filters: int, kernel: int) -> nn.Sequential:
    """The EINN paper's network. EINN itself is this network with another loss."""
    if lines < 4:
        raise ModelError(f"pooling twice needs at least 4 lines, and the data has {lines}")
    return nn.Sequential(
        Conv(channels, filters, kernel),
        nn.ReLU(),
        nn.MaxPool1d(2),
        Conv(filters, filters, kernel),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.Flatten(),
        nn.Linear(filters * (lines // 4), targets * lines),
    )


def afw_cnn(
    channels: int, lines: int, targets: int = 1, *, filters: int, kernel: int, dropout: float, gate: bool | str
) -> nn.Sequential:
    """The AFW-LSTM paper's convolutional model."""
    return nn.Sequential(
        *gates(gate, channels),
        Conv(channels, filters, kernel),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Flatten(),
        nn.Linear(filters * lines, targets * lines),
    )
