"""The nodes of a dataset: a source at each leaf, and one node for each method called."""
