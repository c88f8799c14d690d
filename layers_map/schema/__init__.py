"""Lexicon JSON and JSON Schema, emitted from the models."""
