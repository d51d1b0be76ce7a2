"""Loaders under Accelerate."""
