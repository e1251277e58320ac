"""Stores finished fits, makes the tables of a results folder from them, and compares the models in those tables.

Writing: `store` keeps each fit's record, `tabulate` makes the tables, and `recording` writes the provenance.
Reading: `tables` loads them, `comparison_groups` and `comparisons` test the differences between models, and
`leaderboard` and `ranking` summarise them. The terms are defined in `rnbench.benchmark`.
"""
