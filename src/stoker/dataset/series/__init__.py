"""Rows in the order of time."""
