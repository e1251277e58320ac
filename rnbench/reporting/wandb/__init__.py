"""Publishes results folders to Weights & Biases (W&B).

The wandb library runs only in a child process, so importing this package does not import it. `publisher.py` is the
side in the user's process, and `__main__.py` is the child, which performs one of the `tasks.py`.

A study is the content of one results folder. It appears in W&B as a run for each model and protocol (`runs.py`), one
overview run with Tables and artifacts (`overview.py`), and a Report (`report.py`). `contents.py` decides what may be
sent, and `client.py` sets the library up.

A protocol is a rule for splitting the data into training and test sets. "Run" has W&B's meaning in this package: one
logged experiment, and not a measurement.
"""

from rnbench.reporting.wandb.publisher import Publisher, PublishError, publish

__all__ = ["PublishError", "Publisher", "publish"]
