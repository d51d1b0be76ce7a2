"""Reading the datasets of torch and torchvision that the drop-in recognises, a batch at a time."""
