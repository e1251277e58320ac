"""Presents results to people: in the terminal, as exported tables, as HTML pages (`html/`) and in W&B (`wandb/`).

The scores, verdicts and predictions are computed in other packages. `verdicts.py` turns a benchmark's results into the
sentences that all these outputs share, and `table.py` defines the table that pages and exports share.
"""
