"""The record of the HDF5 format."""

from stoker.readers.format import Format, Later

HDF5 = Format(
    "HDF5",
    (".h5", ".hdf5", ".hdf", ".he5"),
    lambda head: head.startswith((b"\x89HDF\r\n\x1a\n", b"MATLAB 7.3")),
    reader=Later("stoker.readers.hdf5.reader", "read_hdf5"),
    extra="hdf5",
    libraries=("h5py", "deflate"),
    named_arrays=True,
    # A file of scalars is one sample.
    last_resort={"sample": "file"},
    value_options=("unpack", "times", "axes"),
    version_1_reader=Later("stoker.readers.hdf5.reader", "version_1_hdf5"),
)
