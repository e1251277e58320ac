"""The posterior of one target's spectrum, as a function of the design. Every what-if answer comes from it.

A target is a response channel, such as a microphone, and a build is one prototype. A cause is a part, a design factor
or a condition that differs between builds. The fitted model is the predictor that `fit` trained.

The posterior is a Gaussian process whose mean is combined with the prediction of the fitted model. docs/posterior.md
gives the equations and every prior. The modules work on plain arrays:

    measurements.py  The builds that it learns from
    basis.py         The cosine basis along frequency, in which all covariances are diagonal
    prior.py         The covariance between builds, and the priors of its hyperparameters
    reml.py          Estimates the hyperparameters, their uncertainty, and which causes have any effect
    kriging.py       Predicts from the builds, given the hyperparameters
    transfer.py      Adds the effects that earlier vehicles and CAE results show, as far as they are trusted
    stacking.py      Weighs the fitted model against the Gaussian process, and calibrates on held-out builds
    spectrum.py      Puts these together, and draws spectra
"""
