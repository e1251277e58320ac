"""Reads users' files (measurements, manifests and limit curves), and decides which files a command may replace."""
