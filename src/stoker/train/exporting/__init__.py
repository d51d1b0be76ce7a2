"""`export`: from a live model and its dataset to a bundle."""
