"""Factories of the convolutional networks, which convolve along frequency and end in a fully connected layer.

Each network maps input spectra [batch, channels, lines] to the concatenated spectra of the targets (microphones),
[batch, targets * lines]. A line is one frequency of a spectrum. `Conv` pads with zeros, so it keeps the number of
lines.
"""

from torch import nn

from rnbench.models.layers import Conv, gate_layers
from rnbench.utils.errors import ModelError


def cnn(channels: int, lines: int, targets: int = 1, *, filters: int, kernel: int) -> nn.Sequential:
    """Build a CNN with two blocks of convolution, ReLU and max-pooling, and a fully connected output.

    It is the network of "A Novel Empirical-Informed Neural Network Method for Vehicle Tire Noise Prediction". That
    paper's model, EINN, is this network trained with another loss.

    Args:
        channels: The number of input channels.
        lines: The number of spectral lines.
        targets: The number of spectra to predict.
        filters: The number of filters of each convolution.
        kernel: The width of the filters, in lines.
    """
    pooled_lines = lines // 4  # each pooling halves them
    if pooled_lines < 1:
        raise ModelError(f"pooling twice needs at least 4 lines, and the data has {lines}")
    return nn.Sequential(
        Conv(channels, filters, kernel),
        nn.ReLU(),
        nn.MaxPool1d(2),
        Conv(filters, filters, kernel),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.Flatten(),
        nn.Linear(filters * pooled_lines, targets * lines),
    )


def afw_cnn(
    channels: int, lines: int, targets: int = 1, *, filters: int, kernel: int, dropout: float, gate: bool | str
) -> nn.Sequential:
    """Build a CNN with an adaptive feature weighting (AFW) gate, one convolution and a fully connected output.

    It is the convolutional model of "Research on Vehicle Road Noise Prediction Based on AFW-LSTM".

    Args:
        channels: The number of input channels.
        lines: The number of spectral lines.
        targets: The number of spectra to predict.
        filters: The number of filters.
        kernel: The width of the filters, in lines.
        dropout: The probability of dropping a value before the output layer.
        gate: How the channels x of each line are weighted. "full" or True gives x * sigmoid(W x + b) with a matrix W,
            "diagonal" has one weight for each channel in place of W, and False leaves the gate out.
    """
    return nn.Sequential(
        *gate_layers(gate, channels),
        Conv(channels, filters, kernel),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Flatten(),
        nn.Linear(filters * lines, targets * lines),
    )
