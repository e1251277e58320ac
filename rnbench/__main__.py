"""Runs the command line, as in `python -m rnbench`."""

from rnbench.cli import main

main(prog_name="rnbench")
