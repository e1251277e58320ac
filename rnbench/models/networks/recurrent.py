"""The recurrent models of the AFW-LSTM paper: `[batch, channels, lines] -> [batch, targets * lines]`."""

from torch import nn

from rnbench.models.layers import LSTM, Conv, Readout, gates


def lstm(channels: int, targets: int = 1, *, hidden: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(LSTM(channels, hidden), nn.Dropout(dropout), Readout(hidden, targets))


def afw_lstm(
    channels: int, targets: int = 1, *, hidden: int, dropout: float, gate: bool | str = "full"
) -> nn.Sequential:
    return nn.Sequential(*gates(gate, channels), *lstm(channels, targets, hidden=hidden, dropout=dropout))


def cnn_lstm(
    channels: int, targets: int = 1, *, filters: int, kernel: int, hidden: int, dropout: float
) -> nn.Sequential:
    return nn.Sequential(
        Conv(channels, filters, kernel), nn.ReLU(), *lstm(filters, targets, hidden=hidden, dropout=dropout)
    )
