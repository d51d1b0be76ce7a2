"""Readers: one file or folder a format. `format.py` says what a format declares, and `registry.py` lists them."""
