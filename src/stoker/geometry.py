"""What a crop, resize, flip, pad or warp does to each sample, for kinds of your own to follow."""

from stoker.columns.records import Crop, Flip, Pad, Record, Resize, Warp

__all__ = ["Crop", "Flip", "Pad", "Record", "Resize", "Warp"]
