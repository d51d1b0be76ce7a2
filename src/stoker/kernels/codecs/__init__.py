"""Picture files as arrays: their formats, their colours, and the class numbers of masks."""
