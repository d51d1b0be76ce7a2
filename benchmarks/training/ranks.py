"""`fit` on two CPU processes against one that has all the cores: `python -m benchmarks.training.ranks`."""

from benchmarks.compare import machine
from examples import several_processes


def main():
    print(f"\n## A small convolutional network on 1,920 JPEGs, in global batches of 96\n\n{machine()}\n")
    several_processes.main(["--epochs=11"])


if __name__ == "__main__":
    main()
