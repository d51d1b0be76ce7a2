"""Batches as detectors take them, and their predictions on the original pictures."""
