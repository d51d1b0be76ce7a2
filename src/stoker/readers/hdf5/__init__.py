"""HDF5 files, including MATLAB's v7.3 and netCDF-4."""

from stoker.readers.hdf5.reader import read_hdf5 as read_hdf5
