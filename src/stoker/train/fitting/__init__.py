"""`fit`: a short training loop for torch."""
