"""How a network is trained."""

from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field, NonNegativeInt, PositiveInt

from rnbench.preprocessing.scaling import ScalingMode
from rnbench.utils.yamlfile import Strict, respelled

# Adam, as in torch.optim.
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
ADAMW_DECAY = 0.01
PATIENCE = 20  # epochs, for `early_stopping: true`


class Choice(Strict):
    """A registered component with its options, written as `mixup` or `{name: mixup, alpha: 0.4}`."""

    name: str
    options: dict[str, Any] = Field(default_factory=dict)

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _from_shorthand(cls, value: Any, handler: Any) -> Any:
        if isinstance(value, dict) and "options" not in value:
            options = respelled(value, ["name"])
            value = {"name": options.pop("name", None), "options": options}
        return handler(value if isinstance(value, dict | Choice) else {"name": value})

    @pydantic.model_serializer
    def _as_shorthand(self) -> Any:
        if self.options.keys() & {"name", "options"}:
            return {"name": self.name, "options": self.options}
        return {"name": self.name, **self.options} if self.options else self.name


class Settings(Strict):
    """Every setting of a fit but the model's own keyword arguments."""

    epochs: PositiveInt = 200
    batch: PositiveInt = 10
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    lr: Annotated[float, Field(gt=0)] = 1e-3
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9  # of SGD
    lr_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    lr_decay_every: PositiveInt = 10  # epochs
    weight_decay: Annotated[float, Field(ge=0)] | None = None  # by default, as in torch.optim
    early_stopping: NonNegativeInt = 0  # epochs without a better error on the stopping builds; 0 never stops
    loss: Choice = Choice(name="mse")
    scaling: Literal[ScalingMode, "suited"] = "line"  # a recipe has the network's own in place of "suited"
    augmentation: Choice = Choice(name="mixup")

    @pydantic.field_validator("early_stopping", mode="before")
    @classmethod
    def _switched_on(cls, value: Any) -> Any:
        return PATIENCE if value is True else value

    @property
    def decay(self) -> float:
        """The weight decay that applies."""
        if self.weight_decay is not None:
            return self.weight_decay
        return ADAMW_DECAY if self.optimizer == "adamw" else 0.0

    def steps(self, rows: int) -> int:
        return self.epochs * -(-rows // self.batch)
