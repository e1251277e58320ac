"""GPU kernels for batched training, written in Triton. They take contiguous float32 tensors.

A launch runs a grid of *programs*, and each program handles one block of the data. In every kernel here, the second
axis of the grid counts the fits (the networks that train together). Arguments in capitals are compile-time constants.

All sizes are such constants, except the number of fits, which only sets the grid. So any number of fits runs the same
compiled code that the trainer has first compared with plain PyTorch on a few fits.
"""
