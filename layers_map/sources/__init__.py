"""Reaching a dataset's files and parsing their text."""
