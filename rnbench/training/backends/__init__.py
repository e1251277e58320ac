"""Faster implementations of the batched layers, the EINN loss and the optimiser: numba for a CPU, Triton for a GPU.

They compute the same as the PyTorch operations in the parent package, up to rounding. In their code, `d_name` is the
gradient of the loss with respect to `name`, and has the same shape.

EINN (empirical-informed neural network) is a published loss that adds terms for the peaks and the shape of a spectrum
to the mean squared error.
"""
