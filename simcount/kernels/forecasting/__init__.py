"""Probabilities, quantiles and scores of mixtures of negative binomials."""
