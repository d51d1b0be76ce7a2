"""NumPy's .npy and .npz files."""

from stoker.readers.npy.reader import read_npy as read_npy
