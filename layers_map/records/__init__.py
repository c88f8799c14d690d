"""Pydantic models of the Layers records."""
