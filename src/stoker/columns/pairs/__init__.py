"""Further images of a sample: those that show the same area, and those that are unrelated."""
