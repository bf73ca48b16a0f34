"""What a study says: its schema, its grid, and clear messages when it is wrong."""
