"""Checking the objects in pictures: their boxes, their classes and the files that hold them."""
