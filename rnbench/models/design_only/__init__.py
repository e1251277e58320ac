"""Predicts the measured inputs of a build from its design parameters, so that any model can predict a new variant.

`responses.py` holds the whole prediction. `impedance.py` holds its physical part, a model of a mass on springs.

A build is a vehicle with one set of parts, and a variant is one that has not been built. The design parameters are
known beforehand: the parts' stiffness and damping, and factors such as the tyre brand.
"""
