"""Factories of the recurrent networks of "Research on Vehicle Road Noise Prediction Based on AFW-LSTM".

Their LSTM treats a spectrum as a sequence of lines (frequencies), from the lowest to the highest. Each network maps
input spectra [batch, channels, lines] to the concatenated spectra of the targets (microphones),
[batch, targets * lines]. `Conv` keeps the number of lines, and `Readout` applies the same linear map at every line.
"""

from torch import nn

from rnbench.models.layers import LSTM, Conv, Readout, gate_layers


def lstm(channels: int, targets: int = 1, *, hidden: int, dropout: float) -> nn.Sequential:
    """Build an LSTM with dropout and a linear output at each line.

    Args:
        channels: The number of input channels.
        targets: The number of spectra to predict.
        hidden: The number of hidden units.
        dropout: The probability of dropping a value before the output layer.
    """
    return nn.Sequential(LSTM(channels, hidden), nn.Dropout(dropout), Readout(hidden, targets))


def afw_lstm(
    channels: int, targets: int = 1, *, hidden: int, dropout: float, gate: bool | str = "full"
) -> nn.Sequential:
    """Build the paper's main model: an adaptive feature weighting (AFW) gate followed by the `lstm` network.

    Args:
        channels: The number of input channels.
        targets: The number of spectra to predict.
        hidden: The number of hidden units.
        dropout: The probability of dropping a value before the output layer.
        gate: How the channels x of each line are weighted. "full" or True gives x * sigmoid(W x + b) with a matrix W,
            "diagonal" has one weight for each channel in place of W, and False leaves the gate out.
    """
    return nn.Sequential(*gate_layers(gate, channels), *lstm(channels, targets, hidden=hidden, dropout=dropout))


def cnn_lstm(
    channels: int, targets: int = 1, *, filters: int, kernel: int, hidden: int, dropout: float
) -> nn.Sequential:
    """Build a convolution with ReLU, followed by the `lstm` network.

    Args:
        channels: The number of input channels.
        targets: The number of spectra to predict.
        filters: The number of filters.
        kernel: The width of the filters, in lines.
        hidden: The number of hidden units.
        dropout: The probability of dropping a value before the output layer.
    """
    return nn.Sequential(
        Conv(channels, filters, kernel), nn.ReLU(), *lstm(filters, targets, hidden=hidden, dropout=dropout)
    )
