"""Datasets, splits, augmentation and scaling, in NumPy."""
