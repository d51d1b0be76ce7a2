"""What several views of one picture need: stacks of them, and few passes for many small groups."""
