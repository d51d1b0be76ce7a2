"""Volumes whose voxels are made only where they are needed."""
