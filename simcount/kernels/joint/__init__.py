"""Models whose parameters are not orthogonal, and so are fitted all at once.

The count part is negative binomial with variance m + a m^power. It may have extra zeros, or be
truncated behind a hurdle. Nothing here is compiled until such a model is used.
"""
