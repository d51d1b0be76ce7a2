"""HDF5 files, including MATLAB's v7.3 and netCDF-4."""
