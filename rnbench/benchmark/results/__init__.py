"""Stored fits, the tables made from them, and the metrics."""
