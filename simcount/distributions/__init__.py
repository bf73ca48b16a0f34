"""Distributions of counts, batched as (replicates, rows), and the public Forecast."""
