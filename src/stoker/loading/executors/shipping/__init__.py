"""What travels between a loader and its workers, in other processes or on Ray."""
