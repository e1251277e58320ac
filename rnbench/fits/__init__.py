"""Describes what to train. The commands `run` and `fit` share it.

A suite (`suite.py`) lists models and protocols. A recipe (`recipes.py`) is a model with all its settings resolved. A
protocol (`protocols.py`) splits a dataset into training and test rows. A fit (`fit.py`) is one recipe on one split, and
a job (`jobs.py`) is a group of fits that one worker process trains.
"""
