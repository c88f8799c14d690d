"""OpenNeuro, DANDI, remote sources and batches."""
