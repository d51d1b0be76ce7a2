"""Handing an image's objects to another library's transform, and taking them back."""
