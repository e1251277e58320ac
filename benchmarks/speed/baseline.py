"""The six published networks in plain PyTorch: stock layers, `torch.optim`, and one fit at a time.

This is how a competent user would write them, so the speed benchmarks time rnbench against it. It shares no code with
rnbench, so the tests also use it as the reference for batched training (many fits trained at once).

Every network maps input spectra, [rows, channels, lines], to response spectra, [rows, targets * lines]. The lines are
the frequencies, and the targets are the microphones.
"""

import torch
from torch import nn
from torch.nn import functional

# "afw" stands for adaptive feature weighting, a learnt gate on the channels. "einn" is "cnn" with another loss.
SIX = ("lstm", "cnn-lstm", "afw-cnn", "afw-lstm", "cnn", "einn")


def convolve_same_length(conv, x):
    """Apply a convolution with zero padding that keeps the number of lines. Even kernels get more on the right."""
    (kernel,) = conv.kernel_size
    return conv(functional.pad(x, ((kernel - 1) // 2, kernel // 2)))


class Recurrent(nn.Module):
    """An LSTM along frequency: `lstm`; after a convolution, `cnn-lstm`; after a sigmoid channel gate, `afw-lstm`."""

    def __init__(self, channels, targets=1, hidden=64, dropout=0.4, filters=12, kernel=2, gate=False, conv=False):
        super().__init__()
        self.gate = nn.Linear(channels, channels) if gate else None
        self.conv = nn.Conv1d(channels, filters, kernel) if conv else None
        self.lstm = nn.LSTM(filters if conv else channels, hidden, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(hidden, targets)

    def forward(self, x):
        if self.conv:
            x = convolve_same_length(self.conv, x).relu()
        x = x.transpose(1, 2)  # [rows, lines, channels]
        if self.gate:
            x = x * self.gate(x).sigmoid()
        x = self.lstm(x)[0]
        return self.head(self.dropout(x)).transpose(1, 2).flatten(1)


class GatedCnn(nn.Module):
    """The network `afw-cnn`: a sigmoid gate on the channels, one convolution, and a dense layer."""

    def __init__(self, channels, lines, targets=1, dropout=0.4, filters=12, kernel=2, gate=True):
        super().__init__()
        self.gate = nn.Linear(channels, channels) if gate else None
        self.conv = nn.Conv1d(channels, filters, kernel)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(filters * lines, targets * lines)

    def forward(self, x):
        if self.gate:
            x = x * self.gate(x.transpose(1, 2)).sigmoid().transpose(1, 2)
        x = convolve_same_length(self.conv, x).relu()
        return self.head(self.dropout(x).flatten(1))


def cnn(channels, lines, targets=1, filters=48, kernel=3):
    """Build the network of `cnn` and `einn`: two convolutions with max pooling, and a dense layer."""
    return nn.Sequential(
        nn.Conv1d(channels, filters, kernel, padding=kernel // 2),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.Conv1d(filters, filters, kernel, padding=kernel // 2),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.Flatten(),
        nn.Linear(filters * (lines // 4), targets * lines),
    )


def network(name, channels, lines, targets=1, **options):
    """Build one of the `SIX` by its name. The options go to its constructor."""
    if name in ("cnn", "einn"):
        return cnn(channels, lines, targets, **options)
    if name == "afw-cnn":
        return GatedCnn(channels, lines, targets, **options)
    options.setdefault("gate", name == "afw-lstm")
    return Recurrent(channels, targets, conv=name == "cnn-lstm", **options)


class Fit:
    """One network in training, with the optimiser and learning-rate schedule that rnbench uses for it.

    The loss is always the mean squared error. For `einn` that is less work than rnbench's loss.

    Args:
        name: The model's name, which selects the optimiser and the schedule.
        model: The network.
        X: Scaled inputs on the device to train on, [rows, channels, lines].
        y: Scaled responses on the same device, [rows, targets * lines].
        batch_size: The number of rows in a minibatch.
    """

    def __init__(self, name, model, X, y, batch_size):
        self.model = model.to(X.device).train()
        self.X = X
        self.y = y
        self.batch_size = batch_size
        if name == "afw-cnn":
            self.optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
        else:
            self.optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
        decay = 0.9 if name in ("cnn", "einn") else 1
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, step_size=10, gamma=decay)

    def loss(self, rows):
        return functional.mse_loss(self.model(self.X[rows]), self.y[rows])

    def train_epoch(self, order=None):
        """Train on every row once, in the given order of rows or in a random one."""
        if order is None:
            order = torch.randperm(len(self.X), device=self.X.device)
        for rows in order.split(self.batch_size):
            self.optimizer.zero_grad()
            self.loss(rows).backward()
            self.optimizer.step()
        self.scheduler.step()
