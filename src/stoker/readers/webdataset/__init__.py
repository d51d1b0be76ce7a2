"""WebDataset shards: tar files in which the members of a sample share a name."""

from stoker.readers.webdataset.reader import read_webdataset as read_webdataset
