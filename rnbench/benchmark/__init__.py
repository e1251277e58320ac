"""Compares models: plans many fits, runs them on Ray, stores their scores and tests the differences."""
