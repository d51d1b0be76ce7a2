"""A bundle's file, and predicting from raw input with it."""
