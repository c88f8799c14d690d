"""Headers and samples of data files."""
