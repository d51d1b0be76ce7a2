"""What formats share that keep a label file for each picture."""
