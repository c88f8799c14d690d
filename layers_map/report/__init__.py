"""The report: one HTML file that describes the public part of a bundle."""
