"""`Dataset.cache`: rows kept on disk, and the key that names them."""
