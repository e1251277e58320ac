"""Turns suites into a plan, which lists every fit to train. Nothing here trains a model or stores a result.

Start with `plan.make_plan`. The terms are defined in `rnbench.benchmark`.
"""
