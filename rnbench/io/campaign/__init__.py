"""Imports a measurement campaign: from a manifest and the files that it names to a `Dataset`."""
