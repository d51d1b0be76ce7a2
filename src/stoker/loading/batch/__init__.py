"""Making one batch, collating it and delivering it."""
