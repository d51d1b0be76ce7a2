"""Steps on a table's columns."""
