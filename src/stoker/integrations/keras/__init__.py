"""Loaders under Keras. Nothing here imports it before the program has."""
