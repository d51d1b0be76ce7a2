"""Which rows make each batch, and how far a run has come."""
