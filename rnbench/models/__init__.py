"""The published networks as plain PyTorch modules, and the baselines."""
