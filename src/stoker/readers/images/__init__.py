"""Pictures in folders or named by a table, and their masks."""

from stoker.readers.images.reader import read_images as read_images
