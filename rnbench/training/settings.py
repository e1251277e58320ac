"""The training settings that a user can give in a suite file, on the command line or in Python.

This module does not import PyTorch, so that a study can be planned without that slow import.

A suite file is the YAML file that lists the data and the models to compare, and a study is one run of it. A fit is one
model trained on one training set. A `StrictModel` is a frozen pydantic model that refuses unknown keys. A target is a
channel to predict, usually a microphone. A row is one training sample, and a line is one frequency of its spectra. A
component is something that users choose by its registered name, such as a loss or an augmentation.
"""

import math
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field, NonNegativeInt, PositiveInt

from rnbench.preprocessing.scaling import ScalingMode
from rnbench.utils.yamlfile import StrictModel, with_known_keys

# These four are dimensionless, and are the defaults of `torch.optim.Adam` and `torch.optim.AdamW`.
BETA1 = 0.9  # decay rate of the running mean of the gradient
BETA2 = 0.999  # decay rate of the running mean of the squared gradient
EPSILON = 1e-8  # added to the denominator of Adam's update
DEFAULT_ADAMW_WEIGHT_DECAY = 0.01

# What `early_stopping: true` means. A longer patience costs time; a shorter one may stop on a plateau.
DEFAULT_PATIENCE_EPOCHS = 20


class Choice(StrictModel):
    """A registered component with its options, written as `mixup` or `{name: mixup, alpha: 0.4}`.

    Attributes:
        name: The name under which the component, such as a loss or an augmentation, is registered.
        options: Keyword arguments for the component.
    """

    name: str
    options: dict[str, Any] = Field(default_factory=dict)

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _from_shorthand(cls, value: Any, handler: Any) -> Any:
        """Accept a bare name, or a mapping with the options beside the name."""
        if not isinstance(value, dict | Choice):
            return handler({"name": value})
        if isinstance(value, dict) and "options" not in value:
            # This copies the mapping, and accepts the key "name" in any letter case.
            options = with_known_keys(value, ["name"])
            name = options.pop("name", None)
            return handler({"name": name, "options": options})
        return handler(value)

    @pydantic.model_serializer
    def _as_shorthand(self) -> Any:
        """Write the shortest form that reads back as the same choice."""
        if not self.options:
            return self.name
        if "name" in self.options or "options" in self.options:
            return {"name": self.name, "options": self.options}
        return {"name": self.name, **self.options}


class Settings(StrictModel):
    """All settings of a fit, except the keyword arguments of the model itself.

    Attributes:
        epochs: The number of passes over the training rows.
        batch: The number of rows in a minibatch.
        optimizer: The optimiser, which behaves like its namesake in `torch.optim`.
        lr: The initial learning rate.
        momentum: The momentum of SGD. The other optimisers ignore it.
        lr_decay: The factor by which the learning rate is multiplied every `lr_decay_every` epochs.
        lr_decay_every: The number of epochs between two reductions of the learning rate.
        weight_decay: The weight decay, or None for the optimiser's default in `torch.optim`.
        early_stopping: The patience: training stops after this many epochs without a lower validation error.
            Zero turns early stopping off.
        loss: The loss function.
        scaling: How inputs and targets are scaled. "line" maps each frequency of each channel to [0, 1], and "channel"
            does so for each channel as a whole. "centred" subtracts the mean spectrum and divides by each channel's
            standard deviation. "suited" is replaced before training: by "centred" for a built-in network, and by the
            registered or default scaling for a user's.
        augmentation: How additional training rows are made from the measured ones. "mixup" blends pairs of rows.
    """

    epochs: PositiveInt = 200
    batch: PositiveInt = 10
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    lr: Annotated[float, Field(gt=0)] = 1e-3
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    lr_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    lr_decay_every: PositiveInt = 10
    weight_decay: Annotated[float, Field(ge=0)] | None = None
    early_stopping: NonNegativeInt = 0
    loss: Choice = Choice(name="mse")
    scaling: Literal[ScalingMode, "suited"] = "line"
    augmentation: Choice = Choice(name="mixup")

    @pydantic.field_validator("early_stopping", mode="before")
    @classmethod
    def _true_means_default_patience(cls, value: Any) -> Any:
        return DEFAULT_PATIENCE_EPOCHS if value is True else value

    @property
    def effective_weight_decay(self) -> float:
        """The weight decay that applies: the user's value, or else the optimiser's default."""
        if self.weight_decay is not None:
            return self.weight_decay
        return DEFAULT_ADAMW_WEIGHT_DECAY if self.optimizer == "adamw" else 0.0

    def steps(self, rows: int) -> int:
        """Return the number of optimiser steps in all epochs, for a training set with this number of rows."""
        return self.epochs * math.ceil(rows / self.batch)
