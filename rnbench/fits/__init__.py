"""Describes what to train. The commands `run` and `fit` share it.

A suite (`suite.py`) lists models and protocols. A recipe (`recipes.py`) is a model with all its settings resolved. A
protocol (`protocols.py`) splits a dataset into training and test rows. A fit (`fit.py`) is one recipe on one split, and
a job (`jobs.py`) is a group of fits that one worker process trains.

`data_sources.py` loads the data. `prior_data.py` loads the data of other vehicles, with the help of
`prior_matching.py`, `line_conversion.py` and `shared_runs.py`.
"""
