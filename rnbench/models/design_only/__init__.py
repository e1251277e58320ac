"""Predicts the measured inputs of a build from its design parameters, so that any model can predict a new variant.

`responses.py` holds the whole prediction. `impedance.py` holds its physical part, a model of a mass on springs.
"""
