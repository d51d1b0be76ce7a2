"""torchvision's and timm's transforms as stoker's steps. Neither library is imported unless the program has."""
