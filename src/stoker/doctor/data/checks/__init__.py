"""The checks of data: one file for each family of findings."""
