"""Predicts the measured inputs of a build from its design parameters, before it has been driven."""
