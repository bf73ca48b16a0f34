"""Counts whose log means share a normal effect within each cluster."""
