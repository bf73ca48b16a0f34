"""Batched fits on arrays, their covariances, and why an estimate may not exist."""
