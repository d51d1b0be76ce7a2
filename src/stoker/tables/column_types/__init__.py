"""Giving each column one type, and the form in which a dataset holds it."""
