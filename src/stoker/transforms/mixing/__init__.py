"""Steps that blend samples, or choose among other steps."""
