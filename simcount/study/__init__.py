"""Studies: planning, blocks of replicates, checkpoints and execution."""
