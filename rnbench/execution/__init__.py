"""Runs jobs. The only package that imports Ray."""
