"""Pictures in folders or named by a table, and their masks."""
