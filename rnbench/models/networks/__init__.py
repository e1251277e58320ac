"""The architectures of the two papers that rnbench reproduces, as ordinary PyTorch modules.

- The AFW paper: "Research on Vehicle Road Noise Prediction Based on AFW-LSTM".
- The EINN paper: "A Novel Empirical-Informed Neural Network Method for Vehicle Tire Noise Prediction".

The registry's catalogue gives each architecture its model name and its published settings. `docs/methods.md` marks
the choices that we made where the papers leave gaps.
"""
