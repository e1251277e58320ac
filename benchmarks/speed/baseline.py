"""The six models as a competent user would write them: stock layers, `torch.optim`, one fit at a time.

It shares no code with rnbench, so it is also what the tests compare the stacked path against.
"""

import torch
from torch import nn
from torch.nn import functional

SIX = ("lstm", "cnn-lstm", "afw-cnn", "afw-lstm", "cnn", "einn")


def padded(conv, x):
    (kernel,) = conv.kernel_size
    return conv(functional.pad(x, ((kernel - 1) // 2, kernel // 2)))


class Recurrent(nn.Module):
    def __init__(self, channels, targets=1, hidden=64, dropout=0.4, filters=12, kernel=2, gate=False, conv=False):
        super().__init__()
        self.gate = nn.Linear(channels, channels) if gate else None
        self.conv = nn.Conv1d(channels, filters, kernel) if conv else None
        self.lstm = nn.LSTM(filters if conv else channels, hidden, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(hidden, targets)

    def forward(self, x):
        if self.conv:
            x = padded(self.conv, x).relu()
        x = x.transpose(1, 2)
        if self.gate:
            x = x * self.gate(x).sigmoid()
        return self.head(self.dropout(self.lstm(x)[0])).transpose(1, 2).flatten(1)


class GatedCnn(nn.Module):
    def __init__(self, channels, lines, targets=1, dropout=0.4, filters=12, kernel=2, gate=True):
        super().__init__()
        self.gate = nn.Linear(channels, channels) if gate else None
        self.conv = nn.Conv1d(channels, filters, kernel)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(filters * lines, targets * lines)

    def forward(self, x):
        if self.gate:
            x = x * self.gate(x.transpose(1, 2)).sigmoid().transpose(1, 2)
        return self.head(self.dropout(padded(self.conv, x).relu()).flatten(1))


def cnn(channels, lines, targets=1, filters=48, kernel=3):
    return nn.Sequential(
        *(nn.Conv1d(channels, filters, kernel, padding=kernel // 2), nn.ReLU(), nn.MaxPool1d(2)),
        *(nn.Conv1d(filters, filters, kernel, padding=kernel // 2), nn.ReLU(), nn.MaxPool1d(2)),
        *(nn.Flatten(), nn.Linear(filters * (lines // 4), targets * lines)),
    )


def network(name, channels, lines, targets=1, **options):
    if name in ("cnn", "einn"):
        return cnn(channels, lines, targets, **options)
    if name == "afw-cnn":
        return GatedCnn(channels, lines, targets, **options)
    return Recurrent(channels, targets, conv=name == "cnn-lstm", **{"gate": name == "afw-lstm"} | options)


class Fit:
    """One model in training. Its `einn` has plain MSE, which is less work than rnbench's."""

    def __init__(self, name, model, X, y, batch):
        self.model, self.X, self.y, self.batch = model.to(X.device).train(), X, y, batch
        if name == "afw-cnn":
            self.optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
        else:
            self.optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, 10, 0.9 if name in ("cnn", "einn") else 1)

    def loss(self, rows):
        return functional.mse_loss(self.model(self.X[rows]), self.y[rows])

    def train_epoch(self, order=None):
        order = torch.randperm(len(self.X), device=self.X.device) if order is None else order
        for rows in order.split(self.batch):
            self.optimizer.zero_grad()
            self.loss(rows).backward()
            self.optimizer.step()
        self.scheduler.step()
