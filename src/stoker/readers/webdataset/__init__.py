"""WebDataset shards: tar files in which the members of a sample share a name."""
