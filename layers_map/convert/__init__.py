"""From one format to another, with the samples."""
