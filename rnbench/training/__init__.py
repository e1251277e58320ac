"""Stacked training. Runs without Ray or wandb, and touches no files."""
