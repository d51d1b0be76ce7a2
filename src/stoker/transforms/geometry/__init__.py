"""Steps that crop, resize, flip, pad and warp."""
