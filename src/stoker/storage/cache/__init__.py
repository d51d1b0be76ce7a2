"""The cache folder: what stoker keeps between runs."""
