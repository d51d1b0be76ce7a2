"""Opening a path for examination, even where a reader refuses it."""
