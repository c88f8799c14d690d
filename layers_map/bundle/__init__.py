"""Records on disk: write, open, query, edit and validate."""
