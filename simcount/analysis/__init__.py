"""The data-frame face of simcount: fit, predict, assess and check."""
