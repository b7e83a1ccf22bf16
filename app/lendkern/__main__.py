"""`python -m lendkern` is the `lendkern` command."""

from lendkern.cli import main

if __name__ == "__main__":
    main()
