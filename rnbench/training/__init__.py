"""Batched training: trains many small neural networks of one architecture at the same time.

A benchmark trains one architecture many times, on different training sets and with different seeds. One such network
is too small to keep a processor busy, so their weights are joined along a leading axis and updated together.

Terms used in this package:

- A *fit* is one network trained on one training set with one seed.
- A *fit batch* is a group of fits that train together. They share no weights, and do not affect each other.
- A *minibatch* is the training rows of one optimiser step. In a shape, its size is written `batch`.
- A *row* is one training sample: a spectrum for each input *channel*, and one for each *target* (microphone).
- A *line* is a spectral line, that is, one frequency of a spectrum.

A dataset's `X` holds the input spectra [rows, channels, lines], and its `Y` the target spectra [rows, targets, lines].

Start reading at `trainer.py`. The package runs without Ray or wandb, and touches no files.
"""
