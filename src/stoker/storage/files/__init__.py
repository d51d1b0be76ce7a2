"""Finding, listing and reading files, wherever they lie."""
