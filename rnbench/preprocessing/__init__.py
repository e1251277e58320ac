"""Prepares a dataset for a model: quality checks, imputation, condition effects, scaling and augmentation."""
