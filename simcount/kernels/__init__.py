"""The compiled core: arrays in, arrays and status codes out."""
