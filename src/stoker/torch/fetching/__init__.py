"""The drop-in's route for any dataset: torch fetches, and stoker does the work on images that the dataset asks for."""
