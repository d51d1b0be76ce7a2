"""Where batches are made: inline, on threads, in processes or on a Ray cluster."""
