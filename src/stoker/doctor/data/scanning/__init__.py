"""The one pass over the samples that all checks draw on."""
