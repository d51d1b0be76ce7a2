"""NIfTI volumes, with their masks."""
