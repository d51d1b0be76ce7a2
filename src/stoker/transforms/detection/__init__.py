"""The steps of detection recipes."""
