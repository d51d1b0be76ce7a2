"""Steps that change the values of pixels."""
