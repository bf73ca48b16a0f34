"""The distribution of a sum of counts that share their parameters."""
