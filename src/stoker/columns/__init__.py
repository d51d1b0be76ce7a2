"""Columns: their kinds, the geometry that they follow, and values that are not read yet."""
