"""Simulated data, and the distributions that really produced it."""
