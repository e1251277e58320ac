"""The six published networks, as plain PyTorch modules."""
