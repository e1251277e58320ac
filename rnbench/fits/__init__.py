"""Describes what to train: a model with its settings, on one split of a dataset. `run` and `fit` share it."""
