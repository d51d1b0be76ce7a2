"""The sources that several readers share."""
