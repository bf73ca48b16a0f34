"""Running summaries of replicates, the Dataset made from them, and its files."""
