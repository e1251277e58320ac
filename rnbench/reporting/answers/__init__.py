"""Prints the answers of a fitted model in the terminal. There is one module for each command."""
