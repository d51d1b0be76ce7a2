"""Which rows of delimited text or of a worksheet are the header, which are samples, and which are neither."""
