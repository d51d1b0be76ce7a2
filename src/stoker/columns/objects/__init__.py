"""The objects in an image: their boxes, keypoints, masks and other values, which stay in step."""
