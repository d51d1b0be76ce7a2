"""Tables in several files: which files they are, what their folders say, and how they are joined."""
