"""Making batches in worker processes on this machine."""
