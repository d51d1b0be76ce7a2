"""The odd ways in which delimited text is written: its quotes, its empty lines and its uneven rows."""
