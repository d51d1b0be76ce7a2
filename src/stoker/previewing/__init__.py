"""Sheets of batches, for a person to look at."""
