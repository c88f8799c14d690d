"""The two-way rule engine, with its units, vocabularies and privacy rules."""
