"""Splits and folds, and refusing those that would leak."""
