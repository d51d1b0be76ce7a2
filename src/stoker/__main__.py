"""`python -m stoker`, which is how torchrun starts the command."""

from stoker.cli import main

if __name__ == "__main__":
    main()
