"""Compares models: plans many fits, trains them on Ray, stores their scores and tests the differences.

`study.run` is the entry point. It uses the subpackages `planning`, `execution` and `results`, in that order.

Terms:
    suite: A description of a benchmark: the data, the models, and the protocols that split the data.
    protocol: A rule for splitting the data into training and test rows.
    study: One or more suites that are run together into one results folder.
    entry: One model in a suite, with its settings and perhaps a grid or a search over more settings.
    variant: The name that tells two entries of the same model apart.
    cell: One entry on one train/test split of one protocol.
    point: One combination of hyperparameters in a cell's grid or search.
    round: The points of a search that are suggested together, before any of their errors is known.
    fit: One model with fixed settings, trained on one train/test split. Its key is a hash of all that affects its
        result.
    record: The stored result of a fit. The store holds the records of one results folder.
    job: The fits that are sent to a worker together.
    fit batch: Fits of one job that are trained at the same time (batched training).
"""
