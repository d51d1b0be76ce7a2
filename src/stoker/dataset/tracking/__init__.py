"""Following a column through the steps that may change it."""
