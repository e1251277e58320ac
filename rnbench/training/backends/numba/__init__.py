"""CPU kernels for batched training, compiled by numba and cached on disk.

`fit_batch.py` connects this package to the trainer, and `layers.py` calls the kernels for each kind of layer. The
kernels are built on the vector type of `simd.py` and the matrix product of `matmul.py`.

A kernel takes float32 NumPy arrays and allocates nothing: it writes its results into its first arguments. The axis
`fits` counts the networks that train together, and `d_name` is the gradient of the loss with respect to `name`.
"""
