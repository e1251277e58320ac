"""Starts and stops a private Ray instance and other child processes, within this machine's limits."""
