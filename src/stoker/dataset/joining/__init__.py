"""Matching tables and masks to files by name, and numbering their labels."""
