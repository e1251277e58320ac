"""Publishing to Weights & Biases. Importing this package does not import wandb, which runs in a process of its own."""

from rnbench.reporting.wandb.publisher import Publisher, PublishError, publish

__all__ = ["PublishError", "Publisher", "publish"]
