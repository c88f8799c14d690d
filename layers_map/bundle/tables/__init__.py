"""A bundle's records as Arrow tables and as Parquet."""

NAMES = ("participants", "sessions", "media", "channels", "sensors", "events")
